"""The lines that Ray prints for its own use, told apart from whatever a user's code may print."""

import os
import re
import warnings

_MARK = "\x1eraydock-drops"
_PREFIXES = ("LOG_PREFIX_JOB_ID", "LOG_PREFIX_TASK_NAME", "LOG_PREFIX_ACTOR_NAME")

NOISE = re.compile(
    _MARK.encode() + rb".*\n?"
    # From Ray's C++, before any Python of ours runs.
    rb"|^\[[-\d :,]+ I \d+ \d+\] (\(\S+\) )?logging\.cc:\d+: Set ray log level from .*\n",
    re.MULTILINE,
)


def mark_in_this_worker() -> None:
    from ray._private import ray_constants

    # Workers print these for the log forwarder, which the runtime then leaves out.
    if os.environ.get("RAY_LOG_TO_STDERR") == "1":
        for name in _PREFIXES:
            setattr(ray_constants, name, _MARK + getattr(ray_constants, name))
    # Serve's controller uses a part of Ray that Ray has deprecated.
    warnings.filterwarnings("ignore", module=r"ray\.runtime_context$")
