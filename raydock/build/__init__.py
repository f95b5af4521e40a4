"""What a container runs, what goes into its image, and the container engine that builds it."""
