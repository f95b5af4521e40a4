"""Reads requirements files, and installs them."""
