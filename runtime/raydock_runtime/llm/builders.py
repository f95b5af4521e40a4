"""The two builders of a Serve application that run vLLM: Raydock's own, and Ray's."""

from collections.abc import Mapping
from typing import Any

OWN_BUILDER = f"{__package__}.server.application:build"
RAY_MODULE = "ray.serve.llm"


def is_ray_llm(application: Mapping[str, Any]) -> bool:
    dotted = str(application.get("import_path")).replace(":", ".")
    return dotted == f"{RAY_MODULE}.build_openai_app"
