"""A model's files on this machine."""

from dataclasses import dataclass
from pathlib import Path

from raydock_runtime.llm.sizing.checkpoint import CannotTellError


@dataclass(frozen=True)
class FolderFiles:
    folder: Path

    def head(self, name: str, size: int) -> bytes | None:
        path = self.folder / name
        try:
            if not path.is_file():
                return None
            with path.open("rb") as file:
                return file.read(size)
        except OSError as error:
            reason = f"{name} cannot be read: {error.strerror}"
            raise CannotTellError(reason, "Check its permissions.") from None

    def unindexed(self) -> list[str]:
        # A copy in Mistral's format may lie beside it, and macOS leaves a ._ file for each file.
        if (self.folder / "model.safetensors").is_file():
            return ["model.safetensors"]
        return sorted(path.name for path in self.folder.glob("[!.]*.safetensors"))
