"""What runs on your own machine: the environment file, checks, builds and commands."""
