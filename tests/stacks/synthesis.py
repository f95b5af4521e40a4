"""Synthesis in this process, of an environment given as a dictionary."""

import json
from pathlib import Path

import aws_cdk as cdk

from raydock.environment import Environment
from raydock.local.rehearsal.assembly import SynthesisedStack, read_services, text
from raydock_stacks.application import add_stacks

CHECKOUT = Path(__file__).parents[2]
CONTEXT = json.loads((CHECKOUT / "cdk.json").read_text())["context"]
DEPLOYMENT = """\
from ray import serve


@serve.deployment(ray_actor_options={{"num_gpus": {gpus}}})
class Echo:
    async def __call__(self, request):
        return await request.json()


app = Echo.bind()
"""
CONFIG = "applications:\n  - import_path: deployment:app\n"


def write_package(folder, gpus=0, config=True):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "deployment.py").write_text(DEPLOYMENT.format(gpus=gpus))
    if config:
        (folder / "config.yaml").write_text(CONFIG)
    return folder


def endpoint(instance_type="ml.m5.xlarge", **keys):
    return {"package": "echo", "target": "sagemaker", "instance_type": instance_type, **keys}


def hosts(instance_type="m6i.xlarge", **keys):
    return {"package": "echo", "target": "ec2", "instance_type": instance_type, **keys}


def environment_in(root, **keys):
    if not (root / "echo").exists():
        write_package(root / "echo")
    return Environment(**{"name": "test", "root": root, "region": "us-west-2", "images": ()} | keys)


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
        return read_services(self.environment, self.outdir)[name]


def synthesised(root, **keys):
    environment = environment_in(root, **keys)
    app = new_app(root / "cdk.out")
    add_stacks(app, environment)
    app.synth()
    return Assembly(environment, root / "cdk.out")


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
