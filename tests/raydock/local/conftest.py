from tests.images.engine import default_engine
from tests.projects import package, project, write
from tests.raydock.account import aws
from tests.raydock.weights.stand_in_hub import hub

__all__ = ["aws", "default_engine", "hub", "package", "project", "write"]
