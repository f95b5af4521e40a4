"""A model that needs no download, and tells how its container is set up."""

import asyncio
import os
import shutil
from pathlib import Path

from ray import serve


@serve.deployment
class Probe:
    async def __call__(self, request):
        body = await request.json()
        print("the request has arrived", flush=True)
        await asyncio.sleep(body.get("sleep", 0))
        cache = Path(os.environ["XDG_CACHE_HOME"], "probe")
        cache.mkdir(parents=True, exist_ok=True)
        return {
            "uid": os.getuid(),
            "read_only": bool(os.statvfs("/opt/ml/model").f_flag & os.ST_RDONLY),
            "shared_memory": shutil.disk_usage("/dev/shm").total,
            "files": {name: __import__(name).__file__ for name in body.get("import", [])},
        }


app = Probe.bind()
