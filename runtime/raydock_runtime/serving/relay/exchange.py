"""One request's way through the relay. HAProxy opens a connection for each."""

import asyncio
import tempfile
from contextlib import closing, suppress
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO

import h11

from raydock_runtime import contract
from raydock_runtime.serving.relay import INNER_SOCKET, RelaySettings, error_response
from raydock_runtime.serving.relay.budget import Budget, Upload

BLOCK_BYTES = 2**17
_TIMEOUT_HEADER = b"x-request-timeout-seconds"
_FRAMING = (b"content-length", b"transfer-encoding", b"expect")


class _RefusedError(Exception):
    """Holds a status and a message for the caller."""


class Exchange:
    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        settings: RelaySettings,
        budget: Budget,
    ) -> None:
        self._reader, self._writer = reader, writer
        self._settings, self._budget = settings, budget
        self._parser = h11.Connection(h11.SERVER, max_incomplete_event_size=BLOCK_BYTES)
        self._silence = asyncio.timeout(settings.upload_timeout)
        self._answering = False

    async def run(self) -> None:
        with closing(self._writer), suppress(ConnectionError, EOFError):
            try:
                await self._relay()
            except _RefusedError as refusal:
                self._writer.write(error_response(*refusal.args))
                # Closing with unread data would reset the connection, and lose the answer.
                await self._hang_up()

    async def _relay(self) -> None:
        try:
            with (
                tempfile.TemporaryFile() as body,
                self._budget.upload(drop=self._give_up) as upload,
            ):
                request = await self._receive(body, upload)
                sending = asyncio.create_task(self._send(request, body, upload.size))
                hanging_up = asyncio.create_task(self._hang_up())
                hanging_up.add_done_callback(lambda _: sending.cancel())
                await asyncio.wait([sending])
                hanging_up.cancel()
                await asyncio.wait([hanging_up])
                if not sending.cancelled():
                    sending.result()
        except h11.RemoteProtocolError as error:
            message = f"The request is not valid HTTP: {error}."
            raise _RefusedError(HTTPStatus.BAD_REQUEST, message) from error
        except ConnectionError:
            raise
        except OSError as error:
            message = f"The body could not be stored: {error.strerror}. The request did not run."
            raise _RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, message) from error

    async def _receive(self, body: BinaryIO, upload: Upload) -> h11.Request:
        try:
            async with self._silence:
                request = await self._next_event()
                if not isinstance(request, h11.Request):
                    raise EOFError
                if not self._budget.could_take(int(dict(request.headers).get(_FRAMING[0], 0))):
                    raise self._no_room()
                while isinstance(part := await self._next_event(), h11.Data):
                    self._count(upload, len(part.data))
                    body.write(part.data)
        except TimeoutError as error:
            message = "The request took too long to arrive. It did not run."
            raise _RefusedError(HTTPStatus.REQUEST_TIMEOUT, message) from error
        body.flush()
        upload.whole = True
        return request

    async def _next_event(self) -> object:
        while (event := self._parser.next_event()) is h11.NEED_DATA:
            self._parser.receive_data(await self._reader.read(BLOCK_BYTES))
            self._give_up(after=self._settings.upload_timeout)
        return event

    def _give_up(self, after: float = 0) -> None:
        if not self._silence.expired():
            self._silence.reschedule(asyncio.get_running_loop().time() + after)

    def _count(self, upload: Upload, size: int) -> None:
        if upload.size + size > (limit := self._settings.max_body_bytes):
            message = f"The body is over {limit} bytes. {contract.MAX_BODY_BYTES} raises the limit."
            raise _RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        if not self._budget.take(upload, size):
            raise self._no_room()

    def _no_room(self) -> _RefusedError:
        return _RefusedError(
            HTTPStatus.SERVICE_UNAVAILABLE,
            f"Requests that are waiting or running fill the {self._budget.limit} bytes for bodies, "
            f"so this one did not run. {contract.MAX_QUEUE_BYTES} raises the limit.",
        )

    async def _hang_up(self) -> None:
        with suppress(ConnectionError):
            while await self._reader.read(BLOCK_BYTES):
                pass

    async def _send(self, request: h11.Request, body: BinaryIO, size: int) -> None:
        """Without an answer, the connection just closes, and HAProxy gives its 502."""
        seconds = _callers_timeout(request)
        try:
            async with asyncio.timeout(seconds):
                for _ in range(2 if self._settings.replay else 1):
                    if not self._answering:
                        with suppress(ConnectionError, EOFError):
                            await self._attempt(_head(request, size), body)
        except TimeoutError as error:
            if not self._answering:
                message = f"No answer within {seconds:g}s, which {_TIMEOUT_HEADER.decode()} set."
                raise _RefusedError(HTTPStatus.REQUEST_TIMEOUT, message) from error

    async def _attempt(self, head: bytes, body: BinaryIO) -> None:
        address = Path(self._settings.scratch, INNER_SOCKET)
        reader, writer = await asyncio.open_unix_connection(address, limit=BLOCK_BYTES)
        sending = None
        try:
            writer.write(head)
            # The body stays here until a replica asks for it. If it were on its way, HAProxy could
            # not see behind it that the caller has hung up.
            while (block := await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 100"):
                sending = sending or asyncio.create_task(_copy(body, writer))
            self._answering = True
            while block:
                self._writer.write(block)
                await self._writer.drain()
                block = await reader.read(BLOCK_BYTES)
        finally:
            if sending:
                sending.cancel()
            writer.transport.abort()


async def _copy(body: BinaryIO, writer: asyncio.StreamWriter) -> None:
    """Not by sendfile, which stops asyncio from reading a response that comes meanwhile."""
    body.seek(0)
    with suppress(ConnectionError):
        while block := body.read(BLOCK_BYTES):
            writer.write(block)
            await writer.drain()


def _head(request: h11.Request, size: int) -> bytes:
    headers = [header for header in request.headers if header[0] not in _FRAMING]
    if size:
        headers += [(b"content-length", b"%d" % size), (b"expect", b"100-continue")]
    lines = [b"%b %b HTTP/1.1" % (request.method, request.target), *map(b": ".join, headers)]
    return b"\r\n".join([*lines, b"", b""])


def _callers_timeout(request: h11.Request) -> float | None:
    """As in Serve, a value that is not a positive number sets no limit."""
    with suppress(ValueError):
        if (seconds := float(dict(request.headers).get(_TIMEOUT_HEADER, 0))) > 0:
            return seconds
    return None
