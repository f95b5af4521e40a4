"""CloudFormation replaces a resource whose logical ID changes. logical_ids.json only grows."""

import json
import re
from pathlib import Path

import pytest

from raydock_stacks.application import add_stacks
from tests.stacks.every_kind import every_job, every_kind
from tests.stacks.synthesis import new_app

pytestmark = pytest.mark.slow

RELEASED = json.loads(Path(__file__).with_name("logical_ids.json").read_text())


def logical_ids(environment):
    app = new_app(environment.root / "cdk.out")
    add_stacks(app, environment)
    return {
        stack.stack_name: " ".join(sorted(map(without_hash, stack.template.get("Resources", {}))))
        for stack in app.synth().stacks
    }


def without_hash(logical_id):
    """The CDK ends some IDs with a hash of the content, so that a change replaces the resource."""
    return re.sub(r"[0-9a-f]{16,}$", "", logical_id)


@pytest.mark.parametrize("make", [every_kind, every_job])
def test_every_released_resource_keeps_its_logical_id(make, tmp_path):
    found = logical_ids(make(tmp_path))
    for stack, ids in RELEASED[make.__name__].items():
        assert set(ids.split()) <= set(found[stack].split()), stack
