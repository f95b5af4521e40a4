import os
from pathlib import Path
from typing import Any


def two_until_told(_: Any) -> tuple[int, dict[str, Any]]:
    return (1 if Path(os.environ["SHRINK"]).exists() else 2), {}
