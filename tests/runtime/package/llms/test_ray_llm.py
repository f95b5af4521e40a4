import ast
from pathlib import Path

import pytest
import ray

from raydock_runtime.package import read_package
from raydock_runtime.package.llms import ray_llm
from raydock_runtime.serving.layout import lay_out
from raydock_runtime.serving.settings import read_settings

CONFIG = """
    applications:
      - import_path: ray.serve.llm:build_openai_app
        route_prefix: /llm
        args:
          llm_configs:
            - model_loading_config:
                model_id: org/name-1.5
                model_source: org/real
              accelerator_type: A10
              engine_kwargs: {tensor_parallel_size: 2}
              deployment_config:
                autoscaling_config: {min_replicas: 2, max_replicas: 3}
            - other.yaml
"""
OTHER = "model_loading_config: {model_id: other}\naccelerator_config: {kind: cpu}\n"


@pytest.fixture
def read(package):
    return lambda config: read_package(package(config, None, {"other.yaml": OTHER}))


def test_the_models_and_what_they_reserve_are_known_without_vllm(read):
    package = read(CONFIG)

    demands = [(d.name, d.replicas, d.cpus, d.gpus, d.accelerator_type) for d in package.demands]
    assert demands == [
        ("LLMServer:org--name-1_5", 2, 1, 2, "A10G"),
        ("LLMServer:other", 1, 2, 0, None),
        ("OpenAiIngress", 1, 1, 0, None),
    ]
    models = [(model.settings.model, model.document.path.name) for model in package.models]
    assert models == [("org/real", "config.yaml"), ("other", "other.yaml")]
    assert (package.findings, package.needs_vllm) == ((), True)


def test_invocations_goes_to_its_chat_route(read):
    settings, config = read_settings(["serve"], {}), read(CONFIG).config
    layout, _ = lay_out(settings, config, proxy_port=0, ray_metrics_port=0)
    assert layout.invocation_route == layout.chat_route == "/llm/v1/chat/completions"


@pytest.mark.parametrize(
    ("right", "wrong", "line", "said"),
    [
        ("engine_kwargs", "engine_args", 10, "Did you mean engine_kwargs?"),
        ("model_source", "model_src", 8, "Did you mean model_source?"),
        ("llm_configs", "llm_config", 5, "Did you mean llm_configs?"),
        ("other.yaml", "lost.yaml", 13, "the package has no lost.yaml"),
        ("size: 2", "size: two", 10, "tensor_parallel_size cannot be 'two'"),
        ("autoscaling_config", "autoscale_config", 11, "Did you mean autoscaling_config?"),
        ("- other.yaml", "- 7", 13, "cannot be 7"),
    ],
)
def test_a_mistake_stops_a_deploy_and_is_left_to_ray_in_a_container(read, right, wrong, line, said):
    [finding] = read(CONFIG.replace(right, wrong)).findings
    assert (finding.severity, finding.is_fatal, finding.line) == ("error", False, line)
    assert said in str(finding)


@pytest.mark.parametrize(
    ("line", "needed"),
    [
        ("from ray.serve.llm import build_openai_app", True),
        ("from ray.serve import llm", True),
        ("import ray.serve.llm as llm", True),
        ("from ray import serve", False),
        ("from . import llm", False),
    ],
)
def test_code_that_imports_rays_builders_needs_vllm(package, line, needed):
    assert read_package(package(code=f"{line}\napp = make()\n")).needs_vllm == needed


@pytest.mark.parametrize(
    ("ours", "file", "name"),
    [
        (ray_llm.LLMConfig, "configs/llm_config.py", "LLMConfig"),
        (ray_llm.ModelLoadingConfig, "configs/llm_config.py", "ModelLoadingConfig"),
        (ray_llm.BuilderArguments, "ingress/builder.py", "LLMServingArgs"),
    ],
)
def test_the_keys_are_rays(ours, file, name):
    tree = ast.parse((Path(ray.__file__).parent / "llm/_internal/serve/core" / file).read_text())
    [theirs] = (node for node in tree.body if getattr(node, "name", "") == name)
    keys = {node.target.id for node in theirs.body if isinstance(node, ast.AnnAssign)}
    assert set(ours.model_fields) == {key for key in keys if not key.startswith("_")}
