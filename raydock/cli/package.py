import tempfile
from pathlib import Path
from typing import Annotated

import typer

from raydock.cli.check import from_here


def package(
    package: Annotated[Path, typer.Argument(help="A package folder, or an archive to repack.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="The file to write. Default: model.tar.gz, or none with --upload.",
        ),
    ] = None,
    upload: Annotated[
        str | None,
        typer.Option(metavar="ENV", help="Put it in this environment's bucket, and print its URI."),
    ] = None,
) -> None:
    """Write a package as a reproducible model.tar.gz.

    The same files give the same bytes, whatever their folder, times and modes. Links are stored
    as files. Editor and OS files, .env files and what .raydockignore lists are left out.
    """
    from raydock.aws.upload import PackageUploader
    from raydock.bundle import ARCHIVE_NAME, pack
    from raydock.environment.loader import load_environment

    # Before the compression, which may take minutes, so that a missing login is reported at once.
    uploader = PackageUploader(load_environment(upload)) if upload else None
    with tempfile.TemporaryDirectory(prefix="raydock-upload-") as scratch:
        archive = output or Path(scratch if uploader else "", ARCHIVE_NAME)
        if archive.is_dir():
            archive /= ARCHIVE_NAME
        shipped = pack(package, archive)
        for finding in shipped.findings:
            typer.echo(from_here(finding), err=True)
        typer.echo(f"{len(shipped.files)} files, {archive.stat().st_size:,} bytes", err=True)
        typer.echo(uploader.put(archive, package) if uploader else archive)
