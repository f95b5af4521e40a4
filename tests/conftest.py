import os

from hypothesis import settings

# Set before any test imports boto3, Ray or the CDK, and inherited by every process they start.
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-west-2",
    AWS_EC2_METADATA_DISABLED="true",
    CDK_DISABLE_CLI_TELEMETRY="true",
    HF_HUB_DISABLE_TELEMETRY="1",
    JSII_SILENCE_WARNING_DEPRECATED_NODE_VERSION="1",
    JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION="1",
    RAY_USAGE_STATS_ENABLED="0",
    VLLM_NO_USAGE_STATS="1",
)
for variable in ("AWS_PROFILE", "AWS_REGION", "AWS_SESSION_TOKEN", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(variable, None)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("seeded")
