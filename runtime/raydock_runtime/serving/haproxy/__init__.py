"""The HAProxy that clients talk to. No Python of ours touches a request."""
