"""Echo on bare uvicorn: the limit for Python. Usage: bare.py PORT."""

import json
import sys
from typing import Any

import uvicorn


async def echo(scope: dict[str, Any], receive: Any, send: Any) -> None:
    chunks = [await receive()]
    while chunks[-1].get("more_body"):
        chunks.append(await receive())
    body = json.dumps(json.loads(b"".join(chunk.get("body", b"") for chunk in chunks))).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


uvicorn.run(echo, host="127.0.0.1", port=int(sys.argv[1]), lifespan="off", log_level="critical")
