from tests.raydock.account import aws, project

__all__ = ["aws", "project"]
