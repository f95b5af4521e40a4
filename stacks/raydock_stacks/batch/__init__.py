"""A batch job on AWS Batch."""
