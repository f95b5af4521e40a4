"""For test_codes.py: the codes that come beside a note on a schedule or on scaling to zero."""

import json

from tests.samples import service_with

ZERO = service_with("instances: {min: 0, max: 1}")


def scheduled(*entries):
    listed = [
        {"cron": f"0 {h} * * *", "timezone": "Europe/Paris", "instances": n} for h, n in entries
    ]
    return service_with(f"schedule: {json.dumps(listed)}")


# The environment for each, and the note.
BESIDE_A_NOTE = {
    "zero-in-region": (ZERO.replace("us-west-2", "eu-west-3"), "scales-to-zero"),
    "schedule": (scheduled((8, 2), (20, 1)), None),
    "schedule-never-returns": (scheduled((8, 2)), "schedule"),
    "schedule-clash": (scheduled((8, 2), (8, 1)), "schedule"),
    "schedule-skips-a-day": (scheduled((2, 2), (8, 1)), "schedule"),
}
