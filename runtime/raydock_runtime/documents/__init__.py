"""YAML files with their line numbers, their validation, and "did you mean"."""
