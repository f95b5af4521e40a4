"""What reading a package uses of Ray's schemas beyond their documented fields."""

from ray.runtime_env import RuntimeEnv
from ray.serve.config import AutoscalingConfig

RUNTIME_ENV_KEYS: frozenset[str] = frozenset(RuntimeEnv.known_fields)
# What `num_replicas: auto` allows.
AUTO_MAX_REPLICAS: int = AutoscalingConfig.default().max_replicas
# Validating one of these keys imports what it names, which is the user's code.
IMPORTING_KEYS = ("policy_function", "request_router_class")
