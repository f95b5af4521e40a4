"""All that calls an environment's account."""
