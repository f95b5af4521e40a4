"""This machine: its CPUs and GPUs, processes, scratch folder, secrets and log."""
