"""What every stack of an environment has: its name, its account and region, and its tags."""

from collections.abc import Mapping

import aws_cdk as cdk
from constructs import Construct

from raydock import outputs
from raydock.environment import Environment
from raydock_stacks.boundary import apply_boundary
from raydock_stacks.findings import NIST, accept


class EnvironmentStack(cdk.Stack):
    def __init__(
        self, scope: Construct, environment: Environment, name: str, *, tags: Mapping[str, str] = {}
    ) -> None:
        tags = {
            **environment.tags,
            **tags,
            outputs.PROJECT_TAG: environment.project,
            outputs.ENVIRONMENT_TAG: environment.name,
            outputs.NAME_TAG: name,
        }
        super().__init__(
            scope,
            environment.stack_name(name),
            env=cdk.Environment(account=environment.account, region=environment.region),
            description=f"Raydock: {name}, in the {environment.name} environment",
            tags=tags,
        )
        for key, value in tags.items():
            cdk.Tags.of(self).add(key, value)
        apply_boundary(self, environment)
        accept(
            self, "IAMNoInlinePolicy", "Each policy serves one role, and goes with it.", pack=NIST
        )

    def output(self, key: str, value: str) -> None:
        cdk.CfnOutput(self, f"{key}Output", key=key, value=value)
