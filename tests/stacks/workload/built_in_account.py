"""Each kind of stack that has an image, under `build: codebuild`."""

import pytest

from tests.entries import KEY, endpoint, environment_in, hosts
from tests.runtime.batch.jobs import write_job
from tests.stacks.synthesis import assembled

BOUNDARY = "arn:aws:iam::111122223333:policy/boundary"
MIRROR = "444455556666.dkr.ecr.eu-west-1.amazonaws.com/bases:cpu"


def built_in_account(root, synthesise=assembled):
    environment = environment_in(
        root,
        build="codebuild",
        docker_hub_secret="build/docker-hub",
        kms_key=KEY,
        permissions_boundary=BOUNDARY,
        images=["serve-ml-cpu"],
        services={"api": endpoint(), "web": hosts()},
        jobs={"nightly": {"package": str(write_job(root / "llm")), "instance_type": "g6.xlarge"}},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAYDOCK_CPU_BASE", MIRROR)
        # It would be refused, were anything built on this machine.
        patch.setenv("RAYDOCK_CA_BUNDLE", "absent.pem")
        return synthesise(environment)
