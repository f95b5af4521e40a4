from tests.projects import package, write

__all__ = ["package", "write"]
