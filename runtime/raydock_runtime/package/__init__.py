"""Reads a model package, without importing the model's code."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from raydock_runtime.documents.document import Document, read_document
from raydock_runtime.findings import Finding, RaydockError
from raydock_runtime.llm.builders import is_ray_llm, uses_ray_llm
from raydock_runtime.llm.declared import GPU_SETTING, DeclaredModel
from raydock_runtime.package.demand import Demand
from raydock_runtime.package.llms import llm_file, ray_llm
from raydock_runtime.package.shared_code import shared_code
from raydock_runtime.package.static.entry import read_entry
from raydock_runtime.package.static.values import StaticApplication
from raydock_runtime.package.target import choose_target
from raydock_runtime.requirements.source import requirements_file

__all__ = ["Package", "read_package"]


@dataclass(frozen=True)
class Package:
    root: Path
    # A multi-application Serve config. It can be deployed unless a finding `is_fatal`.
    config: dict[str, Any]
    config_path: Path | None
    # code/requirements.txt, or uv.lock.
    requirements: Path | None
    # The least that the deployments need: a value that only running the code gives counts as none.
    demands: tuple[Demand, ...]
    findings: tuple[Finding, ...]
    # The Python files that were read to find the deployments.
    sources: tuple[Path, ...] = ()
    # The models of llm.yaml, or of the configs that `build_openai_app` is given.
    models: tuple[DeclaredModel, ...] = ()
    needs_vllm: bool = False


def read_package(
    root: Path,
    *,
    target: str | None = None,
    fallback_app: str | None = None,
    variables: Mapping[str, str] | None = None,
) -> Package:
    """Reads the package at `root`. The user's mistakes come back as findings.

    Only a mistake in the config itself is fatal. Any error that rests on the code is `tolerated`.

    `target` (module:app, or a config file) wins over config.yaml, which wins over `fallback_app`,
    which wins over llm.yaml.

    `variables` are those that the model's code will see. The first call imports `ray.serve`,
    which reads its settings from this process's environment at that moment.
    """
    from raydock_runtime.package import config

    requirements = requirements_file(root)
    needs_vllm = False
    try:
        chosen, findings = choose_target(root, target, fallback_app)
        # A mistake in that list is fatal, and would otherwise be raised while the code is read.
        shared_code(root)
        if isinstance(chosen, Path):
            document = read_document(chosen)
            if needs_vllm := llm_file.is_llm_file(document):
                return _llm_package(root, document, requirements)
        else:
            application = {"name": "default", "route_prefix": "/", "import_path": chosen}
            document = Document(root, {"applications": [application]})
    except RaydockError as error:
        nothing: dict[str, Any] = {"applications": []}
        return Package(root, nothing, None, requirements, (), error.findings, needs_vllm=needs_vllm)

    mistakes = list(config.config_findings(document))
    if not any(mistake.is_fatal for mistake in mistakes):
        mistakes += config.amount_findings(document)
    found = [*findings, *document.findings, *mistakes]
    read = list(_applications(root, document, mistakes, variables or {}))
    # Code can do more than any reading of it foresees, so in a container Ray has the last word.
    found += [replace(f, tolerated=f.severity == "error") for f in read if isinstance(f, Finding)]
    sources = tuple(item for item in read if isinstance(item, Path))
    entries = (entry for _, entry in config.applications(document))
    return Package(
        root=root,
        config=config.deployable(document),
        config_path=chosen if isinstance(chosen, Path) else None,
        requirements=requirements,
        demands=tuple(item for item in read if isinstance(item, Demand)),
        findings=tuple(dict.fromkeys(found)),
        sources=sources,
        models=tuple(item for item in read if isinstance(item, DeclaredModel)),
        needs_vllm=any(map(uses_ray_llm, entries)) or ray_llm.imports_ray_llm(sources),
    )


def _llm_package(root: Path, document: Document, requirements: Path | None) -> Package:
    model = llm_file.read_llm_file(document)
    return Package(
        root=root,
        config=llm_file.serve_config(model),
        config_path=document.path,
        requirements=requirements,
        demands=(llm_file.demand(model),),
        findings=document.findings,
        models=(model,),
        needs_vllm=True,
    )


def _applications(
    root: Path, document: Document, mistakes: list[Finding], variables: Mapping[str, str]
) -> Iterator[Demand | Finding | Path | DeclaredModel]:
    from raydock_runtime.package import config
    from raydock_runtime.package.deployments import read_deployments

    sound = not any(mistake.is_fatal for mistake in mistakes)
    entries = config.applications(document)
    for at, entry in entries:
        if not sound and (entry := config.sound_part(entry)) == {}:
            continue
        application = None
        if is_ray_llm(entry):
            for part in ray_llm.read_ray_llm(root, document, at, entry):
                if isinstance(part, StaticApplication):
                    application = part
                else:
                    yield part
        else:
            code = read_entry(root, entry, variables, document.reporter((*at, "import_path")))
            application = code.application
            yield from code.findings
            yield from code.sources
        for item in read_deployments(document, at, entry, application):
            if isinstance(item, Finding):
                yield item
            elif sound:
                prefix = f"{entry.get('name', 'default')}/" if len(entries) > 1 else ""
                item = replace(item, gpu_setting=GPU_SETTING) if is_ray_llm(entry) else item
                yield replace(item, name=prefix + item.name).at_capacity(document.data)
