"""Reads llm.yaml, and gives the Serve application that it stands for."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from raydock_runtime import contract
from raydock_runtime.codes import Code
from raydock_runtime.documents.document import Document
from raydock_runtime.documents.validation import validate
from raydock_runtime.findings import Finding, RaydockError
from raydock_runtime.llm.builders import DEPLOYMENT, OWN_BUILDER
from raydock_runtime.llm.declared import GPU_SETTING, DeclaredModel
from raydock_runtime.llm.service import LlmSpec
from raydock_runtime.package.demand import Demand

_LISTENING = "Remove it. The runtime does the listening."
_FILLED = "Remove it. There is a replica for each group of tensor_parallel_size GPUs."
# Options of `vllm serve` that would have no effect, or a harmful one, by how their names start.
_REFUSED = {
    ("api_key",): "Keep keys out of the package: use the service's `api_keys`.",
    ("hf_token",): "Keep it out of the package: list HF_TOKEN under the service's `secrets`.",
    ("host", "port", "uds", "ssl_", "enable_ssl", "root_path", "grpc", "headless"): _LISTENING,
    ("data_parallel_", "api_server_count", "nnodes", "node_rank"): _FILLED,
}


def is_llm_file(document: Document) -> bool:
    """A Serve config may have any name, this one too."""
    is_serve_config = document.data.keys() & {"applications", "import_path"}
    return document.path.name == contract.LLM_FILE and not is_serve_config


def read_llm_file(document: Document) -> DeclaredModel:
    """Raises every mistake in it at once."""
    data = {key: value for key, value in document.data.items() if value is not None}
    spec, findings = validate(document, LlmSpec, data)
    # Keys such as max_model_len are written at the top of a config file of `vllm serve`.
    findings = [
        replace(f, remedy="If it is an option of vLLM, move it under engine_kwargs.")
        if f.code == Code.UNKNOWN_KEY and not f.remedy.startswith("Did you mean")
        else f
        for f in findings
    ]
    found = [*document.findings, *findings, *(_refusals(document, spec) if spec else ())]
    errors = [replace(f, tolerated=False) for f in found if f.severity == "error"]
    if errors or spec is None:
        raise RaydockError.of(errors)
    return DeclaredModel(spec, document)


def serve_config(model: DeclaredModel) -> dict[str, Any]:
    """The driver completes `args`, from the machine that it finds itself on."""
    application = {"name": "default", "route_prefix": "/", "import_path": OWN_BUILDER}
    return {"applications": [application | {"args": {"spec": model.settings.model_dump()}}]}


def demand(model: DeclaredModel) -> Demand:
    """The first replica. The others take what GPUs are left."""
    shares, path = (model.settings.gpus,), model.document.path
    return Demand(
        DEPLOYMENT,
        cpus=0,
        gpu_shares=shares,
        path=path,
        line=model.gpu_line,
        gpu_setting=GPU_SETTING,
    )


def _refusals(document: Document, spec: LlmSpec) -> Iterator[Finding]:
    model = DeclaredModel(spec, document)
    for key, value in spec.engine_kwargs.items():
        remedy = next((text for starts, text in _REFUSED.items() if key.startswith(starts)), None)
        if key in ("model", "config"):
            remedy = f"Give the model and its settings in {contract.LLM_FILE} itself."
        elif key == "distributed_executor_backend" and value not in ("mp", "uni", None):
            remedy = "Remove it. A replica's GPUs are on one machine, where vLLM chooses."
        if remedy:
            message = f"{contract.LLM_FILE} cannot set {key}"
            yield model.finding(Code.INVALID_VALUE, ("engine_kwargs", key), message, remedy)
