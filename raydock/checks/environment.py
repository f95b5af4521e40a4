"""An environment's services and jobs: each package against the place where it will run."""

from collections.abc import Iterator
from dataclasses import replace

from raydock import catalog
from raydock.checks.package import Inspection, in_order, inspect_package
from raydock.environment import Ec2Service, Environment, Service
from raydock.environment.platform import platform_problems
from raydock.environment.variables import container_variables
from raydock_runtime import contract
from raydock_runtime.documents.document import Document, read_document
from raydock_runtime.documents.spelling import nearest
from raydock_runtime.findings import Finding, RaydockError, Severity
from raydock_runtime.package.fit import Resources, check_fit
from raydock_runtime.serving.layout import lay_out
from raydock_runtime.serving.settings import Settings, read_settings

# Where a remedy looks for a larger type, after the service's own family: the cheaper first.
_FAMILIES = ("m5", "r5", "g5", "g6", "g4dn", "g6e", "p4d", "p5")


def check_environment(environment: Environment) -> list[Finding]:
    """Every finding for every service and job."""
    findings = [f for name in environment.services for f in check_service(environment, name)]
    if environment.jobs:
        from raydock.checks.jobs import check_job

        findings += [f for name in environment.jobs for f in check_job(environment, name)]
    return in_order(findings)


def check_service(environment: Environment, name: str) -> list[Finding]:
    """Every finding for one service. It does not raise for the user's mistakes."""
    return in_order(_ServiceCheck(environment, name).findings())


def entry_document(environment: Environment) -> Document | None:
    """The environment's file, for its line numbers. One that is made in Python has none."""
    return read_document(environment.path) if environment.path else None


class _ServiceCheck:
    def __init__(self, environment: Environment, name: str) -> None:
        self.environment, self.name = environment, name
        self.service = environment.services[name]
        self.variables = container_variables(environment, name)
        self.document = entry_document(environment)

    def findings(self) -> Iterator[Finding]:
        for problem in platform_problems(self.environment, self.name):
            yield self._at(problem.key, problem.message, problem.remedy, problem.severity)
        settings = None
        try:
            settings = read_settings(self._arguments(), self.variables)
        except RaydockError as error:
            [fault] = error.findings
            yield self._at(("env", fault.message.split()[0]), fault.message, fault.remedy)

        if unread := self._why_unread():
            yield unread
            return
        inspection = self._inspect()
        yield from inspection.findings
        if settings and inspection.demands:
            yield from self._serving_findings(inspection, settings)
            yield from self._fit_findings(inspection, settings)

    def _at(
        self, key: tuple[str, ...], message: str, remedy: str, severity: Severity = "error"
    ) -> Finding:
        line = self.document.line(("services", self.name, *key)) if self.document else None
        return Finding(severity, f"{self.name}: {message}", remedy, self.environment.path, line)

    def _arguments(self) -> list[str]:
        if isinstance(self.service, Ec2Service):
            return [self.service.app] if self.service.app else []
        return [contract.SAGEMAKER_ARGUMENT]

    def _why_unread(self) -> Finding | None:
        if self.service.package_is_remote:
            remedy = "Run `raydock check` on it before it is uploaded."
            return self._at(("package",), "a package in S3 is not checked", remedy, "note")
        path = self.environment.package_path(self.service)
        if path.exists():
            return None
        siblings = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        remedy = f"A relative path starts at {self.environment.root}."
        if meant := nearest(path.name, siblings):
            remedy = f"Did you mean {meant}?"
        elif "\\" in self.service.package:
            remedy = "Separate folders with /."
        return self._at(("package",), f"there is no package at {self.service.package}", remedy)

    def _inspect(self) -> Inspection:
        on_host = isinstance(self.service, Ec2Service)
        return inspect_package(
            self.environment.package_path(self.service),
            target=self.service.app if on_host else None,
            fallback_app=None if on_host else self.service.app,
            variables=self.variables,
            own_image=self.service.image is None,
        )

    def _serving_findings(self, inspection: Inspection, settings: Settings) -> Iterator[Finding]:
        if self.service.app and inspection.config_path:
            message = f"app is ignored, since SageMaker serves {inspection.config_path.name} first"
            yield self._at(("app",), message, "Remove one of them.", "warning")
        if self.service.image is None:
            _, findings = lay_out(settings, inspection.config, proxy_port=0, ray_metrics_port=0)
            for finding in findings:
                yield self._at(("package",), finding.message, finding.remedy, finding.severity)

    def _fit_findings(self, inspection: Inspection, settings: Settings) -> Iterator[Finding]:
        try:
            resources = catalog.instance(self.service.instance_type).resources()
        except RaydockError:
            # platform_problems has named the nearest type.
            return
        yield from check_fit(
            inspection.demands,
            replace(resources, cpus=settings.cpus or resources.cpus),
            cpu_only=settings.cpu_only,
            alternatives=_alternatives(self.service),
        )
        doubts = any(finding.severity != "warning" for finding in inspection.findings)
        idle = settings.cpu_only or not (doubts or any(d.gpus for d in inspection.demands))
        if resources.gpus and idle:
            cause = "cpu_only is set" if settings.cpu_only else "no deployment asks for one"
            message = f"{resources.name} bills for a GPU, but {cause}"
            remedy = "Use a type without one, or give a deployment ray_actor_options.num_gpus."
            yield self._at(("instance_type",), message, remedy, "warning")


def _alternatives(service: Service) -> Iterator[Resources]:
    def family(type_name: str) -> str:
        return type_name.removeprefix(catalog.SAGEMAKER_PREFIX).partition(".")[0]

    types = catalog.instances(sagemaker=not isinstance(service, Ec2Service))
    for wanted in (family(service.instance_type), *_FAMILIES):
        yield from (each.resources() for each in types if family(each.name) == wanted)
