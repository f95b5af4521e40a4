"""A service on SageMaker."""
