"""`python -m raydock_runtime.requirements PACKAGE [KEPT...]` installs into an image being built."""

import sys
from pathlib import Path

from raydock_runtime.findings import RaydockError
from raydock_runtime.requirements.install import bake

try:
    bake(Path(sys.argv[1]).resolve(), sys.argv[2:])
except RaydockError as error:
    sys.exit(str(error))
