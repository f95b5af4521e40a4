"""The desk side of Raydock: the environment file, checks, bundling and commands."""
