"""What cfn-lint, the CDK's validator and cdk-nag say of a cloud assembly."""

import json
import subprocess
import sys
from pathlib import Path

CFN_LINT_CONFIG = Path(__file__).parents[2] / ".cfnlintrc.yaml"
# cdk-nag names these by the exact ARN, which holds the user's own names. Every other exception
# is acknowledged, with its reason, beside the resource.
WILDCARDS = {
    r"Resource::\*": "Tokens, metrics and Session Manager take no resource; a group goes by tag.",
    r"Resource::arn:.*:s3:::.*/\*": "A folder's objects have no one name.",
    r"Resource::arn:.*:log-group:.*:\*": "The platform names the streams of the one log group.",
    r"Resource::arn:.*:alarm:raydock-\w+-\w+-\*": "The alarms are renamed at each update.",
}


def cfn_lint(*outdirs):
    templates = [path for outdir in outdirs for path in outdir.glob("*.template.json")]
    assert templates
    options = ["--format=parseable", "--regions=us-west-2", f"--config-file={CFN_LINT_CONFIG}"]
    program = Path(sys.executable).with_name("cfn-lint")
    run = subprocess.run([program, *options, "--", *templates], capture_output=True, text=True)
    lines = run.stdout.split("\n") + run.stderr.split("\n")
    return list(filter(None, lines))


def violations(outdir):
    """Each finding of a validation plugin that nothing acknowledged, as (rule, detail)."""
    report = json.loads((outdir / "validation-report.json").read_text())
    return [
        (found["ruleName"], f"{found['description']} at {place.get('constructPath')}")
        for plugin in report["pluginReports"]
        for found in plugin["violations"]
        for place in found["violatingConstructs"]
    ]
