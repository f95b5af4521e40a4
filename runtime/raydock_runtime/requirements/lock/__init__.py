"""Reads a uv.lock, and compares it with its project and with what is installed."""
