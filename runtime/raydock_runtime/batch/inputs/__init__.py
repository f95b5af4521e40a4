"""The input: a file or a folder of one format, read twice and never held whole."""

import hashlib
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq

from raydock_runtime.batch.inputs.csv_file import read_csv
from raydock_runtime.batch.inputs.jsonl_file import read_jsonl
from raydock_runtime.batch.inputs.shapes import MAX_FIELDS, Shape
from raydock_runtime.batch.inputs.text import text_lines
from raydock_runtime.batch.records import Rows
from raydock_runtime.batch.storage import READ_BYTES, Place, storage_errors
from raydock_runtime.findings import RaydockError

FORMATS = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "JSON Lines"),
    **dict.fromkeys([".csv", ".tsv"], "CSV"),
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
}
_COMPRESSED = (".gz", ".bz2", ".zst")
_SCAN_ROWS = 1000


@dataclass(frozen=True)
class Source:
    """Files, by the names that errors give them."""

    files: dict[str, Place]
    format: str
    # The columns that the prompt names, by which a CSV file's header is known.
    wanted: Sequence[str] = ()
    limit: int | None = None

    def read(self, size: int) -> Iterator[Rows]:
        """Every row, in order, at most `size` at a time."""
        start = 0
        for name, place in self.files.items():
            with storage_errors(f"read {place}"):
                for unplaced in self._read_file(name, place, size):
                    rows = replace(unplaced, start=start)
                    if self.limit and rows.span.stop >= self.limit:
                        yield rows.within(range(start, self.limit))
                        return
                    yield rows
                    start = rows.span.stop

    def read_only(self, spans: Sequence[range], size: int) -> Iterator[Rows]:
        """The rows in `spans`, which are in order and apart."""
        pending = deque(spans)
        for rows in self.read(size):
            while pending and pending[0].start < rows.span.stop:
                span = pending.popleft()
                yield rows.within(range(span.start, min(span.stop, rows.span.stop)))
                if span.stop > rows.span.stop:
                    pending.appendleft(range(rows.span.stop, span.stop))
            if not pending:
                return

    def _read_file(self, name: str, place: Place, size: int) -> Iterator[Rows]:
        if self.format == "Parquet":
            yield from _read_parquet(name, place, size)
            return
        lines = text_lines(name, place)
        rows = (
            read_csv(name, lines, self.wanted) if self.format == "CSV" else read_jsonl(name, lines)
        )
        while some := list(islice(rows, size)):
            faults = {line: fault for line, _, fault in some if fault}
            yield Rows(name, [row[0] for row in some], [row[1] for row in some], faults)


@dataclass(frozen=True)
class Survey:
    """What must be known before the first row is asked: how many, of what types, and which."""

    rows: int
    schema: pa.Schema
    digest: str


def find_source(place: Place, wanted: Sequence[str] = (), limit: int | None = None) -> Source:
    with storage_errors(f"read {place}"):
        if place.is_file():
            found = {place.name: place}
        else:
            found = {name: place / name for name in place.files(recursive=True)}
    if not found:
        raise RaydockError(f"there is no file at {place}", "Check the path of --input.")
    by_format = {format: name for name in found if (format := _format(name))}
    if not by_format:
        raise RaydockError(
            f"{place} holds no JSON Lines, CSV or Parquet",
            f"Save {next(iter(found))} as one of them, named with one of {' '.join(FORMATS)}.",
        )
    if len(by_format) > 1:
        raise RaydockError(
            f"{place} mixes formats: {' and '.join(by_format.values())}",
            "Keep one format in the folder, or name one file.",
        )
    [format] = by_format
    return Source({name: found[name] for name in found if _format(name)}, format, wanted, limit)


def survey(source: Source) -> Survey:
    rows, schema = (_survey_parquet if source.format == "Parquet" else _survey_text)(source)
    if not rows:
        raise RaydockError(f"{next(iter(source.files))} holds no rows", "Check the input.")
    with storage_errors("read the input"):
        digests = " ".join(f"{name} {place.digest()}" for name, place in source.files.items())
    return Survey(rows, schema, hashlib.sha256(digests.encode()).hexdigest())


def _format(name: str) -> str | None:
    path = PurePosixPath(name.lower())
    return FORMATS.get(path.with_suffix("").suffix if path.suffix in _COMPRESSED else path.suffix)


def _survey_text(source: Source) -> tuple[int, pa.Schema]:
    shape, count, first_fault = Shape(), 0, None
    for rows in source.read(_SCAN_ROWS):
        shape.add(rows.records())
        count = rows.span.stop
        if rows.faults and not first_fault:
            line = min(rows.faults)
            first_fault = f"{rows.file}:{line}: {rows.faults[line]}"
        if len(shape.fields) > MAX_FIELDS:
            message = f"the input has over {MAX_FIELDS:,} columns by {rows.file}:{rows.lines[-1]}"
            raise RaydockError(message, "Keep those that you need, or nest them under one key.")
    if first_fault and not shape.fields:
        remedy = "Save it as UTF-8, with one whole row to a line."
        raise RaydockError(f"no row could be read as {source.format}. {first_fault}", remedy)
    return count, shape.schema()


def _survey_parquet(source: Source) -> tuple[int, pa.Schema]:
    count, schema = 0, pa.schema([])
    for name, place in source.files.items():
        with storage_errors(f"read {place}"), place.open() as file:
            parquet = pq.ParquetFile(file)
            count += parquet.metadata.num_rows
            try:
                schema = pa.unify_schemas(
                    [schema, parquet.schema_arrow], promote_options="permissive"
                )
            except pa.ArrowException as error:
                message = f"the columns of {name} clash with each other or earlier files': {error}"
                raise RaydockError(message, "Give each column one name and one type.") from error
        if source.limit and count >= source.limit:
            count = source.limit
            break
    # Another file may lack a column that one file requires.
    return count, pa.schema(field.with_nullable(True) for field in schema)


def _read_parquet(name: str, place: Place, size: int) -> Iterator[Rows]:
    with place.open() as file:
        first = 1
        parquet = pq.ParquetFile(file, buffer_size=READ_BYTES, pre_buffer=False)
        for batch in parquet.iter_batches(size):
            yield Rows(name, list(range(first, first + len(batch))), pa.table(batch), {})
            first += len(batch)
