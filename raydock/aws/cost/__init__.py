"""An environment's monthly bill: what it uses, times AWS's prices."""
