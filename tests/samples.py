"""Small valid files, and ways to vary them."""

import textwrap

import yaml

DEPLOYMENT = """\
from ray import serve


@serve.deployment
class Model:
    def __call__(self, request):
        return "hello"


app = Model.bind()
"""

CONFIG = """\
applications:
  - name: default
    import_path: deployment:app
    deployments:
      - name: Model
"""

ENVIRONMENT = """\
region: us-west-2
services:
  api:
    package: model
    target: sagemaker
    instance_type: ml.m5.xlarge
"""


def indented(text, spaces):
    return textwrap.indent(textwrap.dedent(text).strip("\n"), " " * spaces) + "\n"


def config_with(options):
    """CONFIG, with these lines on its deployment from line 6 on."""
    return CONFIG + indented(options, 8)


def service_with(options):
    """ENVIRONMENT, with these lines on its service from line 7 on."""
    return ENVIRONMENT + indented(options, 4)


def application(**keys):
    return yaml.safe_dump(
        {"applications": [{"import_path": "deployment:app", **keys}]}, sort_keys=False
    )


def decorated(options):
    """DEPLOYMENT, with these arguments to its decorator on line 4."""
    return DEPLOYMENT.replace("@serve.deployment", f"@serve.deployment({options})")


# Each way of saving a text that must not change its meaning.
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no last newline": lambda text: text.rstrip().encode(),
    "empty lines": lambda text: text.replace("\n", "\n  \n").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "document markers": lambda text: f"---\n{text}---\n".encode(),
    "comment on top": lambda text: f"# Café \u201cmenu\u201d\n{text}".encode(),
    "all indented": lambda text: textwrap.indent(text, "    ").encode(),
}

# Each way that breaks it, with the cause that the message must name.
BROKEN = {
    "tabs": (lambda text: text.replace("\n  ", "\n\t").encode(), "tab"),
    "windows-1252": (lambda text: f"# Café\n{text}".encode("cp1252"), "not UTF-8"),
    "no-break spaces": (lambda text: text.replace("  ", "\xa0\xa0").encode(), "no-break space"),
    "title": (lambda text: f"My settings\n{text}".encode(), "start a title with #"),
    "code fence": (lambda text: f"```yaml\n{text}```\n".encode(), "code fence"),
    "pasted twice": (lambda text: (text + text).encode(), "is repeated"),
    "two documents": (lambda text: f"{text}---\n{text}".encode(), "second YAML document"),
    "capitals": (lambda text: text.capitalize().encode(), "Did you mean"),
    "empty": (lambda text: b"", "is empty"),
}
