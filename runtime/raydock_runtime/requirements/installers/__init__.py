"""Runs pip or uv, to fill a folder that lies over the environment."""
