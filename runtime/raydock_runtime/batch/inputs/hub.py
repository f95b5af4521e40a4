"""A Hugging Face data set, copied to Parquet so that it is read like any other input."""

import os
from pathlib import Path

import pyarrow.parquet as pq

from raydock_runtime.documents.spelling import suggestion
from raydock_runtime.findings import RaydockError

_BATCH_ROWS = 1000


def fetch_dataset(
    name: str, subset: str | None, split: str | None, limit: int | None, folder: Path
) -> Path:
    """It is streamed, so that a trial of a few rows downloads little."""
    # The library would otherwise report each load to a counter.
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    import datasets

    try:
        splits = datasets.load_dataset(name, subset, streaming=True)
        chosen = split or (next(iter(splits)) if len(splits) == 1 else "train")
        if chosen not in splits:
            remedy = f"Give --split. {suggestion(chosen, map(str, splits))}"
            raise RaydockError(f"the data set {name} has no split {chosen}", remedy)
        rows = splits[chosen].take(limit) if limit else splits[chosen]
        path, writer = folder / f"{chosen}.parquet", None
        for table in rows.with_format("arrow").iter(_BATCH_ROWS):
            writer = writer or pq.ParquetWriter(path, table.schema)
            writer.write_table(table.cast(writer.schema))
    except RaydockError:
        raise
    except Exception as error:
        raise RaydockError(
            f"could not load the data set {name}: {error}",
            "Check its name and --subset. A gated or private one needs HF_TOKEN.",
        ) from error
    if writer is None:
        raise RaydockError(f"the split {chosen} of {name} holds no rows", "Choose another --split.")
    writer.close()
    return path
