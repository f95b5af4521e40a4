from tests.projects import package, project, write

__all__ = ["package", "project", "write"]
