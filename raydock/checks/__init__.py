"""Finds, before you deploy, what would make the deploy fail. No model code is imported."""

from raydock.checks.environment import check_environment, check_service
from raydock.checks.package import check_package

__all__ = ["check_environment", "check_package", "check_service"]
