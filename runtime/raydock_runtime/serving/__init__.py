"""Serves a package: the supervisor, HAProxy, and the driver that holds Ray."""
