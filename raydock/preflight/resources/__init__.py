"""What an environment file names, and Raydock does not make."""
