"""The Dockerfile and its locks."""
