"""Language models: the settings that serving and batch jobs share, and their fit on GPUs."""
