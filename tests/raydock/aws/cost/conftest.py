from tests.projects import package, project, write
from tests.raydock.stubs import no_credentials, stubs

__all__ = ["no_credentials", "package", "project", "stubs", "write"]
