"""The two builders of a Serve application that run vLLM: Raydock's own, and Ray's."""

from collections.abc import Mapping
from typing import Any

OWN_BUILDER = f"{__package__}.server.application:build"
DEPLOYMENT = "LLM"
RAY_MODULE = "ray.serve.llm"


def is_ray_llm(application: Mapping[str, Any]) -> bool:
    """Whether it is `build_openai_app`, whose arguments Raydock reads."""
    return _builder(application) == f"{RAY_MODULE}.build_openai_app"


def uses_ray_llm(application: Mapping[str, Any]) -> bool:
    return _builder(application).startswith(f"{RAY_MODULE}.")


def _builder(application: Mapping[str, Any]) -> str:
    return str(application.get("import_path")).replace(":", ".")
