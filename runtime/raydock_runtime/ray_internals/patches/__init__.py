"""What the runtime changes inside Ray's workers. worker_setup.py applies it."""
