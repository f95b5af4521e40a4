"""environments/secure.yaml, as the tests vary it."""

import yaml

from raydock.environment import Environment
from tests.stacks.synthesis import CHECKOUT

FILE = CHECKOUT / "environments/secure.yaml"


def example(root, without=()):
    """With its archives cached under `root`, and without some keys of the top level."""
    (root / "model_packages").symlink_to(CHECKOUT / "model_packages")
    keys = {
        key: value for key, value in yaml.safe_load(FILE.read_text()).items() if key not in without
    }
    return Environment(name="secure", root=root, **keys)


def stack_names(assembly):
    environment = assembly.environment
    names = ("foundation", "images", "network", *environment.services, *environment.jobs)
    return [name for name in names if name in assembly]
