"""What goes into an image, and the container engine that builds it."""
