"""Writes and unpacks model.tar.gz files, a block at a time."""

import gzip
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from raydock_runtime.codes import Code
from raydock_runtime.findings import Finding, RaydockError

MAX_MEMBERS = 200_000
# 2000-01-01. Building a wheel from a bundled folder makes a zip, which has no dates before 1980.
_MTIME = 946_684_800
# One mode for all, so that the hash does not follow the umask, and scripts still run.
_MODE = 0o755
# Weights hardly compress, so a higher level only costs time.
_LEVEL = 1
_BLOCK = 2**20
_SKIM_BYTES = 4 * 2**20


def write_archive(files: Mapping[str, Path], output: Path) -> None:
    """The bytes depend only on the files' names and contents."""
    with (
        _replacing(output) as partial,
        partial.open("wb") as raw,
        gzip.GzipFile("", "wb", _LEVEL, raw, mtime=0) as compressed,
        tarfile.TarFile(fileobj=compressed, mode="w", copybufsize=_BLOCK) as tar,
    ):
        for name, path in files.items():
            with path.open("rb") as content:
                member = tarfile.TarInfo(name)
                member.size = os.fstat(content.fileno()).st_size
                member.mtime, member.mode = _MTIME, _MODE
                tar.addfile(member, content)


@contextmanager
def _replacing(output: Path) -> Iterator[Path]:
    """A file that takes `output`'s place only once it is whole."""
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=output.parent, prefix=".partial-") as folder:
            yield Path(folder, output.name)
            Path(folder, output.name).replace(output)
    except OSError as error:
        remedy = "Check the path, the permissions and the free space."
        message = f"could not write {output}: {error}"
        raise RaydockError(message, remedy, code=Code.UNWRITABLE_ARCHIVE) from error


def unpack(archive: Path, destination: Path, *, skim: bool = False) -> None:
    """Unpacks within `destination`. With `skim`, large files become sparse files of their size."""
    destination.mkdir(parents=True, exist_ok=True)
    room = shutil.disk_usage(destination).free
    try:
        with tarfile.open(archive, copybufsize=_BLOCK) as tar:  # type: ignore[call-overload]
            for count, member in enumerate(tar, 1):
                sparse = skim and member.isfile() and member.size > _SKIM_BYTES
                room -= 0 if sparse else member.size
                if count > MAX_MEMBERS:
                    raise _refusal(archive, f"has over {MAX_MEMBERS:,} files", "Leave some out.")
                if room < 0:
                    remedy = "Free some space, or set TMPDIR to a larger disk."
                    raise _refusal(archive, f"does not fit in {destination}", remedy)
                # Python trusts bytecode whose source has kept its size and date.
                if "__pycache__" in Path(member.name).parts:
                    continue
                if sparse:
                    _write_sparse(tar, member, destination)
                else:
                    tar.extract(member, destination, filter="data")
            # gzip compares its checksum only at the very end, past tar's last member.
            while tar.fileobj.read(_BLOCK):
                pass
    except tarfile.FilterError as error:
        remedy = "Make it from the folder with `raydock package`, which stores links as files."
        raise _refusal(archive, f"reaches outside itself: {error}", remedy) from None
    except (tarfile.TarError, EOFError, KeyError, zlib.error, gzip.BadGzipFile):
        fault = (
            "is a zip file" if zipfile.is_zipfile(archive) else "is damaged, cut short or not tar"
        )
        remedy = "Name the package's folder, or a model.tar.gz made by `raydock package`."
        raise _refusal(archive, fault, remedy) from None
    except OSError as error:
        raise _refusal(archive, f"cannot be unpacked: {error}", "Check the path.") from None


def _write_sparse(tar: tarfile.TarFile, member: tarfile.TarInfo, destination: Path) -> None:
    path = destination / tarfile.data_filter(member, str(destination)).name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        # Sizing reads a model's headers.
        if path.suffix == ".safetensors" and (content := tar.extractfile(member)):
            file.write(content.read(_SKIM_BYTES))
        file.truncate(member.size)


def _refusal(archive: Path, fault: str, remedy: str) -> RaydockError:
    message = f"the archive {fault}"
    return RaydockError.of([Finding("error", message, remedy, archive, code=Code.INVALID_ARCHIVE)])
