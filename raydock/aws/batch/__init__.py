"""Sending a run of a batch job to AWS, and following it."""

from raydock.outputs import JOBS_PREFIX


def data_folder(bucket: str, name: str) -> str:
    """The part of the environment's bucket that a job may read and write."""
    return f"s3://{bucket}/{JOBS_PREFIX}{name}/"
