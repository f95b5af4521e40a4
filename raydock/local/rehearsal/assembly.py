"""Synthesises a project, and reads back from the cloud assembly what each service would run."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from raydock.environment import Environment, SageMakerService
from raydock.host_settings import parse_settings
from raydock_images import ImageBuild
from raydock_runtime import contract
from raydock_runtime.findings import RaydockError


@dataclass(frozen=True)
class SynthesisedService:
    """A service as its template has it. One with `errors` has only its name and messages."""

    name: str
    sagemaker: bool
    errors: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # The staged archive, or an s3:// URI.
    package: Path | str = ""
    image: ImageBuild | str = ""
    arguments: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    instance_type: str = ""
    health_deadline: float = 0


def synthesise(environment: Environment, outdir: Path) -> dict[str, SynthesisedService]:
    """Runs the project's app as the CDK CLI would, with no CLI, account or network."""
    _run_app(environment, outdir.absolute())
    return read_services(environment, outdir.absolute())


def read_services(environment: Environment, outdir: Path) -> dict[str, SynthesisedService]:
    services = {}
    for name, service in environment.services.items():
        stack = SynthesisedStack(outdir, environment.stack_name(name))
        sagemaker = isinstance(service, SageMakerService)
        found = SynthesisedService(
            name, sagemaker, errors=stack.messages("error"), warnings=stack.messages("warning")
        )
        read = _read_endpoint if sagemaker else _read_hosts
        services[name] = found if found.errors else read(found, stack)
    return services


class SynthesisedStack:
    """One stack of a cloud assembly."""

    def __init__(self, outdir: Path, name: str) -> None:
        artifacts = _json(outdir / "manifest.json")["artifacts"]
        if name not in artifacts:
            raise RaydockError(
                f"the app in cdk.json made no stack named {name}",
                "Have app.py call raydock_stacks.build_app().synth().",
            )
        self._outdir, self.artifact = outdir, artifacts[name]
        self.template = _json(outdir / self.artifact["properties"]["templateFile"])
        self.assets = _json(outdir / artifacts[f"{name}.assets"]["properties"]["file"])

    def messages(self, level: str) -> tuple[str, ...]:
        """The annotations of one level: error, warning or info."""
        metadata = self.artifact.get("metadata", {})
        if more := self.artifact.get("additionalMetadataFile"):
            metadata = metadata | _json(self._outdir / more)
        entries = (entry for entries in metadata.values() for entry in entries)
        return tuple(text(e["data"]) for e in entries if e["type"] == f"aws:cdk:{level}")

    def resources(self, type_name: str) -> Iterator[tuple[str, dict[str, Any]]]:
        for logical_id, resource in self.template.get("Resources", {}).items():
            if resource["Type"] == f"AWS::{type_name}":
                yield logical_id, resource

    def properties(self, type_name: str) -> Any:
        """The properties of the one resource of a type, such as SageMaker::Model."""
        [(_, resource)] = self.resources(type_name)
        return resource["Properties"]

    def package(self, uri: str) -> Path | str:
        for digest, asset in self.assets["files"].items():
            if digest in uri:
                return self._outdir / str(asset["source"]["path"])
        return uri

    def image(self, uri: str) -> ImageBuild | str:
        asset = self.assets["dockerImages"].get(uri.rpartition(":")[2])
        if asset is None:
            return uri
        source = asset["source"]
        return ImageBuild(
            self._outdir / source["directory"],
            source.get("dockerFile", "Dockerfile"),
            source.get("dockerBuildTarget"),
            source.get("dockerBuildArgs", {}),
        )


def text(value: Any) -> str:
    """A template's value as one string, with ${Name} for what only a deploy can know."""
    match value:
        case {"Fn::Join": [separator, parts]}:
            return str(separator).join(map(text, parts))
        case {"Fn::Sub": inner} | {"Fn::Base64": inner}:
            return text(inner)
        case (
            {"Ref": name} | {"Fn::GetAtt": [name, _]} | {"Fn::GetStackOutput": {"OutputName": name}}
        ):
            return f"${{{name}}}"
    return str(value)


def _read_endpoint(service: SynthesisedService, stack: SynthesisedStack) -> SynthesisedService:
    container = stack.properties("SageMaker::Model")["PrimaryContainer"]
    [variant] = stack.properties("SageMaker::EndpointConfig")["ProductionVariants"]
    return replace(
        service,
        package=stack.package(text(container["ModelDataSource"]["S3DataSource"]["S3Uri"])),
        image=stack.image(text(container["Image"])),
        arguments=(contract.SAGEMAKER_ARGUMENT,),
        variables={key: text(value) for key, value in container["Environment"].items()},
        instance_type=variant["InstanceType"],
        health_deadline=variant["ContainerStartupHealthCheckTimeoutInSeconds"],
    )


def _read_hosts(service: SynthesisedService, stack: SynthesisedStack) -> SynthesisedService:
    host = stack.properties("EC2::LaunchTemplate")["LaunchTemplateData"]
    settings = parse_settings(text(host["UserData"]))
    return replace(
        service,
        package=stack.package(*settings["PACKAGE"]),
        image=stack.image(*settings["IMAGE"]),
        arguments=tuple(settings["ARGUMENTS"]),
        variables=dict(variable.split("=", 1) for variable in settings["VARIABLES"]),
        instance_type=host["InstanceType"],
        health_deadline=float(*settings["STARTUP_TIMEOUT"]),
    )


def _run_app(environment: Environment, outdir: Path) -> None:
    settings = environment.root / "cdk.json"
    try:
        project = _json(settings)
        command = project["app"]
    except (OSError, ValueError, KeyError) as error:
        message = f"{settings} names no app to run: {error!r}"
        raise RaydockError(message, "Restore it; `raydock init` writes a fresh one.") from error
    if not shutil.which("node"):
        raise RaydockError("the CDK needs Node, which is not on the PATH", "Install Node 22.")
    context = project.get("context", {}) | {"env": str(environment.path or environment.name)}
    variables = {
        **os.environ,
        "CDK_CONTEXT_JSON": json.dumps(context),
        "CDK_OUTDIR": str(outdir),
        # The app runs on this interpreter, whether or not its environment is activated.
        "PATH": os.pathsep.join((str(Path(sys.executable).parent), os.environ.get("PATH", ""))),
        "VIRTUAL_ENV": sys.prefix,
    }
    app = subprocess.run(
        command,
        shell=True,
        cwd=environment.root,
        env=variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if app.returncode or not (outdir / "manifest.json").exists():
        raise RaydockError(f"synthesis failed:\n{app.stdout.strip()}")


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())
