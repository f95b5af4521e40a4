"""A stand-in for AWS: each service booted here, from what synthesis made of it."""
