"""Synthesis in this process, of an environment given as a dictionary."""

import json
from pathlib import Path

import aws_cdk as cdk

from raydock.local.rehearsal.assembly import SynthesisedStack, read_service, text
from raydock_stacks.application import add_stacks
from tests.entries import environment_in

CHECKOUT = Path(__file__).parents[2]
CONTEXT = json.loads((CHECKOUT / "cdk.json").read_text())["context"]


def new_app(outdir, validate=False):
    return cdk.App(
        outdir=str(outdir),
        context=CONTEXT,
        builtin_cloud_formation_validation=validate,
        stack_traces=False,
    )


class Assembly:
    """`assembly["name"]` is the stack of a service or job, or foundation, images or network."""

    def __init__(self, environment, outdir):
        self.environment, self.outdir = environment, outdir
        self.manifest = json.loads((outdir / "manifest.json").read_text())

    def __getitem__(self, name):
        return SynthesisedStack(self.outdir, self.environment.stack_name(name))

    def __contains__(self, name):
        return self.environment.stack_name(name) in self.manifest["artifacts"]

    def service(self, name):
        return read_service(self[name])

    def container(self, name):
        return self.service(name).container


def synthesised(root, **keys):
    return assembled(environment_in(root, **keys))


def assembled(environment, folder="cdk.out", context=None):
    app = new_app(environment.root / folder)
    for key, value in (context or {}).items():
        app.node.set_context(key, value)
    add_stacks(app, environment)
    app.synth()
    return Assembly(environment, environment.root / folder)


def permissions(stack):
    """Each action that the stack's policies allow, with the resources that it is allowed on."""
    allowed = {}
    for _, policy in stack.resources("IAM::Policy"):
        for statement in policy["Properties"]["PolicyDocument"]["Statement"]:
            for action in listed(statement["Action"]):
                allowed.setdefault(action, set()).update(map(text, listed(statement["Resource"])))
    return allowed


def listed(value):
    return value if isinstance(value, list) else [value]


def outputs_of(stack):
    return {key: text(output["Value"]) for key, output in stack.template["Outputs"].items()}
