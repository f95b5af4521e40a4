"""`python -m raydock_runtime.serving.relay LISTENING_SOCKET SETTINGS`"""

import asyncio
import json
import socket
import sys

from raydock_runtime.serving.relay import RelaySettings
from raydock_runtime.serving.relay.budget import Budget
from raydock_runtime.serving.relay.exchange import BLOCK_BYTES, Exchange


async def main(listener: socket.socket, settings: RelaySettings) -> None:
    budget = Budget(settings.max_queue_bytes)
    server = await asyncio.start_unix_server(
        lambda reader, writer: Exchange(reader, writer, settings, budget).run(),
        sock=listener,
        limit=BLOCK_BYTES,
        backlog=socket.SOMAXCONN,
    )
    await server.serve_forever()


asyncio.run(main(socket.socket(fileno=int(sys.argv[1])), RelaySettings(**json.loads(sys.argv[2]))))
