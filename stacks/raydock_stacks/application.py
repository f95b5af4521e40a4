"""Every stack of one environment."""

import aws_cdk as cdk

from raydock.environment import Environment
from raydock.environment.loader import load_environment
from raydock_runtime.findings import RaydockError
from raydock_stacks.batch.stack import JobStack
from raydock_stacks.service_stack import ServiceStack
from raydock_stacks.shared.foundation import FoundationStack
from raydock_stacks.shared.images import ImagesStack, published_variants
from raydock_stacks.shared.network import Network

DEFAULT_ENVIRONMENT = "dev"


def build_app() -> cdk.App:
    """The app for the environment that `-c env=` names. A bad file exits, with no traceback."""
    app = cdk.App()
    try:
        environment = load_environment(str(app.node.try_get_context("env") or DEFAULT_ENVIRONMENT))
    except RaydockError as error:
        raise SystemExit(str(error)) from error
    add_stacks(app, environment)
    return app


def add_stacks(app: cdk.App, environment: Environment) -> None:
    foundation = FoundationStack(app, environment)
    network = Network(app, environment)
    if published_variants(environment):
        ImagesStack(app, environment).add_stack_dependency(foundation)
    for kind, names in ((ServiceStack, environment.services), (JobStack, environment.jobs)):
        for name in names:
            stack = kind(app, environment, name, foundation=foundation, network=network)
            # It names its log group without a reference, and a broken one has no references.
            stack.add_stack_dependency(foundation)
