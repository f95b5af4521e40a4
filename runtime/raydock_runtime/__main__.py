"""The image's entrypoint: `python -m raydock_runtime [serve | module:app | config.yaml]`."""

import sys

# Python put the working folder first on the path. If that is the package, a user's `secrets.py`
# or `queue.py` would stand in for the standard library's.
if not sys.flags.safe_path:
    del sys.path[0]

from raydock_runtime.serving.supervisor import main

sys.exit(main(sys.argv[1:]))
