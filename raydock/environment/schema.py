"""The environment file's JSON Schema. `python -m raydock.environment.schema` prints it."""

import json

from raydock.environment.model import EnvironmentFile


def json_schema() -> str:
    file = EnvironmentFile.model_json_schema()
    definitions = file.pop("$defs")
    # The union needs `target` to choose by, though each of its models has a default.
    for name in ("SageMakerService", "Ec2Service"):
        definitions[name]["required"].append("target")
    whole = {"$ref": "#/$defs/EnvironmentFile"}
    # Any key may be in the other file, which an editor cannot see. It still completes from `whole`.
    part = {"propertyNames": {"enum": list(file["properties"])}}
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Raydock environment",
        "if": {"required": ["extends"]},
        "then": {"anyOf": [whole, part]},
        "else": whole,
        "$defs": {**definitions, "EnvironmentFile": file},
    }
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    print(json_schema(), end="")
