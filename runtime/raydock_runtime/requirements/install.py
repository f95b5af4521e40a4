"""Installs a package's code/requirements.txt in a folder of its own, over the environment."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from raydock_runtime import contract
from raydock_runtime.findings import RaydockError
from raydock_runtime.host.log import log
from raydock_runtime.requirements import codeartifact
from raydock_runtime.requirements.file import Line, read_requirements

_BAKED = Path(sys.prefix) / "share" / "raydock-requirements"
_STUB_MARK = "raydock-stub"
_PIP_VARIABLES = {
    "PIP_INDEX_URL": "UV_DEFAULT_INDEX",
    "PIP_EXTRA_INDEX_URL": "UV_INDEX",
    "PIP_CERT": "SSL_CERT_FILE",
}


def baked_environment(package: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that bring in these requirements, if the image holds them."""
    baked = _baked_folder(package)
    return _variables_for(baked, environ) if baked and baked.is_dir() else {}


def install_at_boot(
    package: Path,
    scratch: Path,
    environ: Mapping[str, str],
    secrets: Iterable[str] = (),
    kept: Iterable[str] = (),
) -> dict[str, str]:
    """Returns the variables that bring in what was installed; none if nothing was needed."""
    if baked_environment(package, environ):
        log("the requirements are in the image already")
        return {}
    if _uv(package, ["--check", "--offline"], environ).returncode == 0:
        log("the requirements are satisfied already")
        return {}
    folder = scratch / "requirements"
    install(package, folder, environ, secrets, kept)
    return _variables_for(folder, environ)


def install(
    package: Path,
    folder: Path,
    environ: Mapping[str, str],
    secrets: Iterable[str] = (),
    kept: Iterable[str] = (),
) -> None:
    """Installs in `folder` only what this environment lacks, and nothing that would break Ray.

    The `kept` libraries stay at their versions too, if they are installed.
    """
    from importlib.metadata import packages_distributions, version

    index = {}
    if arn := environ.get(contract.CODEARTIFACT_ARN):
        index = codeartifact.index_variables(arn)
        secrets = [*secrets, index[codeartifact.TOKEN_VARIABLE]]
        environ = {k: v for k, v in environ.items() if k not in ("PIP_EXTRA_INDEX_URL", "UV_INDEX")}

    _write_stubs(folder)
    # Naming the running Ray makes the resolver hold pydantic, fastapi and the rest to its needs.
    ray = f"ray[serve]=={version('ray')}"
    pins = [
        f"{name}=={version(distribution)}"
        for name in kept
        for distribution in packages_distributions().get(name, [])[:1]
    ]
    arguments = ["--target", str(folder), "--compile-bytecode", ray]
    if pins:
        (folder / "kept.txt").write_text("\n".join(pins))
        arguments += ["--constraints", str(folder / "kept.txt")]
    result = _uv(package, arguments, {**environ, **index})
    for mark in folder.glob(f"*.dist-info/{_STUB_MARK}"):
        shutil.rmtree(mark.parent)

    output = result.stdout.strip()
    for secret in filter(None, secrets):
        output = output.replace(secret, "****")
    if result.returncode:
        raise RaydockError(
            f"could not install {contract.REQUIREMENTS_FILE}:\n{output}",
            f"Fix the line that is named. The runtime keeps {', '.join([*pins, ray])}, and what "
            "that depends on.",
        )
    log(f"installed {contract.REQUIREMENTS_FILE}:\n{output}")
    # Python reads .pth files only in site folders, and PYTHONPATH does not make one.
    (folder / "sitecustomize.py").write_text(f"import site\n\nsite.addsitedir({str(folder)!r})\n")


def _write_stubs(folder: Path) -> None:
    """Lists the environment's distributions in `folder`, without their files.

    uv sees only the folder that it installs in, and would otherwise fetch torch and Ray again.
    """
    from importlib.metadata import distributions

    folder.mkdir(parents=True)
    seen = set()
    for distribution in distributions():
        metadata = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO")
        name = re.sub(r"[-_.]+", "_", distribution.name).lower() if metadata else None
        if metadata and name not in seen:
            seen.add(name)
            stub = folder / f"{name}-{distribution.version}.dist-info"
            stub.mkdir()
            (stub / "METADATA").write_text(metadata, encoding="utf-8")
            (stub / _STUB_MARK).touch()
            files = ("METADATA", "RECORD", _STUB_MARK)
            (stub / "RECORD").write_text("".join(f"{stub.name}/{file},,\n" for file in files))


def _uv(
    package: Path, arguments: list[str], environ: Mapping[str, str]
) -> "subprocess.CompletedProcess[str]":
    from uv import find_uv_bin

    file = package / contract.REQUIREMENTS_FILE
    like_pip = {uv: environ[pip] for pip, uv in _PIP_VARIABLES.items() if environ.get(pip)}
    command = [find_uv_bin(), "pip", "install", "--no-config", "--python", sys.executable]
    return subprocess.run(
        [*command, "--requirements", file, *arguments],
        # These files were written for pip, which weighs every index.
        env={"UV_INDEX_STRATEGY": "unsafe-best-match", **like_pip, **environ},
        cwd=_working_folder(package),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def _working_folder(package: Path) -> Path:
    """code/, if every path in the requirements is found from there, or else the package's top."""
    code = package / contract.CODE_DIR
    lines = [line for line in read_requirements(package) if isinstance(line, Line)]
    names = filter(None, (line.local_path or line.links for line in lines))
    return code if all((code / name).exists() for name in names) else package


def _baked_folder(package: Path) -> Path | None:
    file = package / contract.REQUIREMENTS_FILE
    return _BAKED / hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None


def _variables_for(folder: Path, environ: Mapping[str, str]) -> dict[str, str]:
    first = {"PYTHONPATH": folder, "PATH": folder / "bin"}
    return {
        name: os.pathsep.join(filter(None, [str(path), environ.get(name)]))
        for name, path in first.items()
    }


def bake(package: Path, kept: Iterable[str] = ()) -> None:
    """Installs permanently, while an image is built."""
    if baked := _baked_folder(package):
        install(package, baked, {**os.environ, "UV_NO_CACHE": "1"}, kept=kept)
