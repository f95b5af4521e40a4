"""The environment file's JSON Schema. `python -m raydock.environment.schema` prints it."""

import json

from raydock.environment.model import EnvironmentFile


def json_schema() -> str:
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **EnvironmentFile.model_json_schema(),
        "title": "Raydock environment",
    }
    # The union needs `target` to choose by, though each of its models has a default.
    for name in ("SageMakerService", "Ec2Service"):
        schema["$defs"][name]["required"].append("target")
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    print(json_schema(), end="")
