"""What a package's requirements may add to the image."""

from dataclasses import dataclass

from raydock_runtime import contract


@dataclass(frozen=True)
class Additions:
    # The libraries that are known to come, and that the image lacks.
    names: frozenset[str] = frozenset()
    # Whether others may come with them, which only an index knows.
    open: bool = False
    # Where the user lists another.
    file: str = contract.REQUIREMENTS_FILE

    def may_bring(self, library: str) -> bool:
        return self.open or library in self.names

    @property
    def may_bring_any_module(self) -> bool:
        """A library's name does not tell the names of its modules."""
        return self.open or bool(self.names)
