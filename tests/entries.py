"""Small packages, and the entries of an environment that name them."""

from raydock.environment import Environment

DEPLOYMENT = """\
from ray import serve


@serve.deployment(ray_actor_options={{"num_gpus": {gpus}}})
class Echo:
    async def __call__(self, request):
        return await request.json()


app = Echo.bind()
"""
CONFIG = "applications:\n  - import_path: deployment:app\n"
KEY = "arn:aws:kms:us-west-2:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab"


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
