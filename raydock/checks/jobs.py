"""A batch job: its job.yaml, and that against the machines where it will run."""

import symtable
from collections.abc import Iterator
from importlib.util import decode_source
from pathlib import Path

from raydock import catalog
from raydock.bundle import package_folder
from raydock.bundle.contents import IGNORE_FILE, contents
from raydock.checks.environment import entry_document
from raydock.environment import Environment, Job
from raydock.environment.platform import Problem, placement_problem, variable_problems
from raydock_runtime import contract
from raydock_runtime.batch.node import TOKEN
from raydock_runtime.batch.plan import check_hardware
from raydock_runtime.batch.spec import JOB_FILE, JobSpec, parse_spec, read_job_file
from raydock_runtime.documents.document import Document
from raydock_runtime.documents.spelling import suggestion
from raydock_runtime.findings import Finding, RaydockError


def check_job_package(root: Path) -> list[Finding]:
    """The findings that hold on any machine."""
    try:
        document = read_job_file(root)
        return list(_package_findings(root, document, parse_spec(document)))
    except RaydockError as error:
        return list(error.findings)


def check_job(environment: Environment, name: str) -> list[Finding]:
    """Every finding for one job. It does not raise for the user's mistakes."""
    job = environment.jobs[name]
    findings: list[Finding] = []
    problems = [*variable_problems(job), *_reserved_variables(job)]
    machine = _machine(environment, job, problems)
    try:
        with package_folder(environment.package_path(job), skim=True) as root:
            document = read_job_file(root)
            spec = parse_spec(document)
            findings += _package_findings(root, document, spec)
    except RaydockError as error:
        findings += [f for f in error.findings if f.path]
        problems += [
            Problem(("package",), f.message, f.remedy) for f in error.findings if not f.path
        ]
    else:
        problems += _mismatches(job, spec, machine)
        if machine:
            findings += check_hardware(spec, document, machine.resources(), job.nodes)

    entry = entry_document(environment)
    for problem in problems:
        line = entry.line(("jobs", name, *problem.key)) if entry else None
        message = f"{name}: {problem.message}"
        findings.append(Finding(problem.severity, message, problem.remedy, environment.path, line))
    return findings


def _machine(
    environment: Environment, job: Job, problems: list[Problem]
) -> catalog.Instance | None:
    where, type_name = ("instance_type",), job.instance_type.removeprefix(catalog.SAGEMAKER_PREFIX)
    try:
        machine = catalog.instance(type_name)
    except RaydockError as error:
        problems += [Problem(where, f.message, f.remedy) for f in error.findings]
        return None
    if type_name != job.instance_type:
        problems.append(Problem(where, "a job runs on EC2's types", f"Use {type_name}."))
    elif machine.burstable:
        problems.append(Problem(where, f"AWS Batch does not run {type_name}", "Use m6i.xlarge."))
    elif unplaced := placement_problem(environment, type_name):
        problems.append(unplaced)
    return machine


def _reserved_variables(job: Job) -> Iterator[Problem]:
    for section, keys in (("env", job.env), ("secrets", job.secrets)):
        for key in keys:
            if key.startswith("AWS_BATCH") or key == TOKEN:
                yield Problem((section, key), f"{key} is set for the job", "Remove it.")


def _mismatches(job: Job, spec: JobSpec, machine: catalog.Instance | None) -> Iterator[Problem]:
    if spec.api_key_env and spec.api_key_env not in {*job.secrets, *job.env}:
        message = f"{JOB_FILE} reads its key from {spec.api_key_env}, which nothing sets"
        yield Problem(("secrets",), message, "Name it under `secrets`.")
    if spec.engine == "http" and machine and machine.gpus:
        message = f"{machine.name} bills for a GPU, but the http engine uses none"
        yield Problem(("instance_type",), message, "Use a type such as m6i.xlarge.", "warning")
    for uri in (spec.model, spec.lora):
        allowed = (f"{folder.rstrip('/')}/" for folder in (*job.read, *job.write))
        if uri and uri.startswith("s3://") and not f"{uri}/".startswith(tuple(allowed)):
            yield Problem(("read",), f"the job's role may not read {uri}", "List it under `read`.")


def _package_findings(root: Path, document: Document, spec: JobSpec) -> Iterator[Finding]:
    shipped = contents(root)
    yield from (*document.findings, *shipped.findings)
    if JOB_FILE not in shipped.files:
        yield document.finding((), "the archive leaves this file out", f"See {IGNORE_FILE}.")
    for key, reference in (("preprocess", spec.preprocess), ("postprocess", spec.postprocess)):
        if reference and (fault := _missing_function(reference, dict(shipped.files))):
            yield document.finding((key,), *fault)


def _missing_function(reference: str, files: dict[str, Path]) -> tuple[str, str] | None:
    """The module is read and not imported, since its libraries may be in the image alone."""
    module, _, function = reference.partition(":")
    stem = module.replace(".", "/")
    folders, endings = ("", f"{contract.CODE_DIR}/"), (".py", "/__init__.py")
    names = [folder + stem + ending for folder in folders for ending in endings]
    name = next((name for name in names if name in files), None)
    if name is None:
        return f"the package holds no {names[0]}", f"Add it, and keep it out of {IGNORE_FILE}."
    try:
        table = symtable.symtable(decode_source(files[name].read_bytes()), name, "exec")
    except (SyntaxError, ValueError) as error:
        return f"{name} is not valid Python: {error}", "Mend it."
    defined = [s.get_name() for s in table.get_symbols() if s.is_assigned() or s.is_imported()]
    if function not in defined:
        return f"{name} does not define {function}", suggestion(function, defined)
    return None
