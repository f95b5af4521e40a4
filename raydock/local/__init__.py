"""Serving and rehearsing on this machine."""
