"""Follows a user's code to its deployments, without running it."""
