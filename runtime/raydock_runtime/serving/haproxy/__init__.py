"""The HAProxy that callers talk to. It holds each application's queue."""
