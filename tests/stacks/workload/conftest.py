from tests.images.engine import default_engine

__all__ = ["default_engine"]
