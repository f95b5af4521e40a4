"""The stacks that an environment has one of: foundation, images and network."""
