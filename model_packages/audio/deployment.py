"""English speech to text: an audio file, or {"audio": base64} -> {"transcription"}."""

import asyncio
import os
from codecs import BOM_UTF8

from pydantic import AliasChoices, Base64Bytes, BaseModel, Field, ValidationError
from ray import serve
from recordings import UnreadableRecordingError, read_windows, stitch
from starlette.requests import Request
from starlette.responses import JSONResponse

DEFAULT_MODEL = "facebook/wav2vec2-base-960h"


class Upload(BaseModel):
    audio: Base64Bytes = Field(validation_alias=AliasChoices("audio", "data"))


def extract_recording(body: bytes) -> bytes:
    # Ignores Content-Type, because clients use many types for WAV, and some send none.
    text = body.removeprefix(BOM_UTF8).lstrip()
    return Upload.model_validate_json(text).audio if text.startswith(b"{") else body


@serve.deployment
class Transcriber:
    def __init__(self) -> None:
        # Imported here because torch is slow to import, and only a replica needs it.
        from model import SpeechModel

        self.model = SpeechModel(os.environ.get("MODEL_ID", DEFAULT_MODEL))
        self.model_lock = asyncio.Lock()

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            recording = await asyncio.to_thread(extract_recording, await request.body())
            return JSONResponse({"transcription": await self.transcribe(recording)})
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"])) or "body"
            return JSONResponse({"error": f"{place}: {problem['msg']}"}, 400)
        except UnreadableRecordingError as error:
            return JSONResponse({"error": str(error)}, 400)

    # Not batched: this model has no attention mask, so padding would change its output.
    async def transcribe(self, recording: bytes) -> str:
        windows = read_windows(recording)
        window_tokens = []
        while (window := await asyncio.to_thread(next, windows, None)) is not None:
            # One window at a time: memory is constant, and a long clip cannot block a short one.
            async with self.model_lock:
                window_tokens.append(await asyncio.to_thread(self.model.predict, window))
        return await asyncio.to_thread(self.model.decode, stitch(window_tokens))


app = Transcriber.bind()
