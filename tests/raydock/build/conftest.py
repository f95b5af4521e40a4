from tests.projects import write

__all__ = ["write"]
