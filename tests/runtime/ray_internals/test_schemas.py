"""Fails when Ray changes what reading a package relies on."""

import pytest
from ray import serve
from ray.serve.schema import DeploymentSchema

from raydock_runtime.ray_internals import schemas


def test_the_keys_of_a_runtime_env_are_known():
    assert {"env_vars", "pip", "py_modules", "uv", "working_dir"} <= schemas.RUNTIME_ENV_KEYS


def test_auto_replicas_grow_as_far_as_serve_lets_them():
    deployment = serve.deployment(num_replicas="auto")(lambda: None)
    assert (
        deployment._deployment_config.autoscaling_config.max_replicas == schemas.AUTO_MAX_REPLICAS
    )


def test_validating_a_policy_or_a_router_imports_it():
    policy, router = ({key: "absent_module:thing"} for key in schemas.IMPORTING_KEYS)
    for options in ({"autoscaling_config": {"policy": policy}}, {"request_router_config": router}):
        with pytest.raises(ImportError, match="absent_module"):
            serve.deployment(**options)
    assert {"autoscaling_config", "request_router_config"} <= DeploymentSchema.model_fields.keys()
