"""What `raydock init` writes."""
