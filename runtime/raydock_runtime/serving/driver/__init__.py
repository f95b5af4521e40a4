"""The supervisor's child, which holds Ray. The supervisor never imports this."""
