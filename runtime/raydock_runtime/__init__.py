"""All that runs inside a Raydock container."""

__version__ = "0.1.0"
