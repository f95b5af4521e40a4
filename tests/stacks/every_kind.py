"""Environments that hold each kind of service, and each kind of job."""

from aws_cdk import Validations
from cdk_nag import AwsSolutionsChecks

from raydock_stacks.application import add_stacks
from tests.entries import endpoint, environment_in, hosts, write_package
from tests.raydock.weights.stand_in_hub import SOURCE
from tests.runtime.batch.jobs import write_job
from tests.stacks.synthesis import Assembly, new_app

ACCOUNT = "111122223333"
REPOSITORY = f"arn:aws:codeartifact:us-west-2:{ACCOUNT}:repository/team/python"
SECRET_ARN = f"arn:aws:secretsmanager:eu-west-1:{ACCOUNT}:secret:shared/key-AbC123"
PREBUILT = f"{ACCOUNT}.dkr.ecr.us-west-2.amazonaws.com/ray"
DIGEST = "sha256:" + "a" * 64
PINNED_AMI = "ami-0123456789abcdef0"
AWKWARD = {
    "QUOTES": """it's "so" `date`""",
    "DOLLARS": "$HOME ${PATH} $(touch escaped) $$",
    "PERCENTS": "100% %h %%",
    "LINES": "one\nEND\ntouch escaped\n",
    "SLASHES": r"a\nb\x41\\",
    "ACCENTS": "café ☕",
    "EMPTY": "",
    "EQUALS": "a=b --privileged",
}
EXTRAS = {
    "secrets": {"HF_TOKEN": "prod/huggingface", "KEY": SECRET_ARN},
    "codeartifact": REPOSITORY,
    "read": ["s3://weights/llama/", "s3://lookups"],
    "tags": {"team": "search", "tier": 1},
    "env": AWKWARD,
}
OFFICE_HOURS = [
    {"cron": "0 8 * * MON-FRI", "timezone": "Europe/Paris", "instances": 2},
    {"cron": "0 20 * * *", "timezone": "Europe/Paris", "instances": 0},
]


def every_kind(root):
    write_package(root / "gpu", gpus=1)
    write_package(root / "bare", config=False)
    write_package(root / "gpu-bare", gpus=1, config=False)
    return environment_in(
        root,
        account=ACCOUNT,
        tags={"team": "ml", "owner": "platform"},
        alarm_emails=["oncall@example.com"],
        services={
            "cpu": endpoint(),
            "gpu": endpoint("ml.g5.xlarge", package="gpu", instances={"min": 2, "max": 4}),
            "queue": endpoint(
                "ml.g5.xlarge", package="gpu", mode="async", instances={"min": 0, "max": 2}
            ),
            "extras": endpoint(
                package="bare",
                app="deployment:app",
                **EXTRAS,
                keep_instance_count=True,
                latency_alarm=0.5,
            ),
            "prebuilt": endpoint(
                "ml.g6.xlarge", package="s3://models/llm/", image=f"{PREBUILT}:2.61-cu130"
            ),
            "staged": endpoint(
                weights={"model": SOURCE, "lora": "s3://adapters/v1/"},
                secrets={"HF_TOKEN": "prod/hub"},
            ),
            "sleepy": endpoint(
                "ml.g5.xlarge",
                package="gpu",
                instances={"min": 0, "max": 2},
                schedule=[
                    {"cron": "0 8 * * *", "instances": {"min": 2, "max": 4}},
                    {"cron": "0 20 * * *", "instances": {"min": 0, "max": 2}},
                ],
            ),
            "pooled": endpoint(
                "ml.g5.xlarge",
                package="gpu",
                fallback_types=["ml.g6.12xlarge"],
                schedule=OFFICE_HOURS,
                weights={"model": "s3://adapters/v1/"},
            ),
            "thrifty": hosts(
                "g6e.xlarge",
                package="gpu",
                fallback_types=["g5.12xlarge"],
                spot=True,
                instances=2,
                schedule=OFFICE_HOURS,
            ),
            "spare": hosts(fallback_types=["m5.xlarge"]),
            "loaded": hosts(
                "g5.xlarge",
                package="gpu",
                instances={"min": 1, "max": 2},
                target_concurrency=8,
                weights={
                    "model": {"source": SOURCE, "token": "prod/staging"},
                    "lora": "s3://adapters/v1/",
                },
            ),
            "secure": hosts(
                domain={
                    "name": "chat.example.com",
                    "hosted_zone": {"id": "Z0123", "name": "example.com"},
                },
                api_keys="prod/keys",
                public=True,
            ),
            "host": hosts("g5.xlarge", package="gpu-bare", app="deployment:app", **EXTRAS),
            "open": hosts(
                package="s3://models/echo/", ami=PINNED_AMI, allow_from=["203.0.113.0/24"]
            ),
            "fleet": hosts(
                "g5.xlarge",
                package="gpu",
                instances={"min": 2, "max": 6},
                allow_from=["10.0.0.0/8"],
            ),
        },
    )


def every_job(root):
    write_job(root / "llm")
    write_job(root / "calls", engine="http", url="http://localhost/v1/chat/completions")
    llm = {"package": "llm", "instance_type": "g6.xlarge"}
    jobs = {
        "single": llm
        | {
            "secrets": {"HF_TOKEN": "prod/huggingface"},
            "read": ["s3://lake/articles/"],
            "write": ["s3://reports/summaries"],
        },
        "cluster": llm | {"nodes": 3, "instance_type": "g5.12xlarge"},
        "calls": {
            "package": "calls",
            "instance_type": "m6i.large",
            "spot": False,
            "image": f"{PREBUILT}@{DIGEST}",
        },
    }
    return environment_in(root, jobs=jobs)


def synthesise_with_checkers(environment, packs=(AwsSolutionsChecks,)):
    outdir = environment.root / "cdk.out"
    app = new_app(outdir, validate=True)
    # The tests read the report, so that a finding fails one test and not all.
    app.node.set_context("@aws-cdk/core:failSynthOnValidationErrors", False)
    Validations.of(app).add_plugins(*(pack(app) for pack in packs))
    add_stacks(app, environment)
    app.synth()
    return Assembly(environment, outdir)
