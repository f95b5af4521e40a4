"""A service on EC2."""
