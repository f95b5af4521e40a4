"""Reads what a package needs installed, and installs it."""
