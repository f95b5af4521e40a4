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
    # By content, because clients have many names for WAV, and some send none.
    text = body.removeprefix(BOM_UTF8).lstrip()
    return Upload.model_validate_json(text).audio if text.startswith(b"{") else body


@serve.deployment
class Transcriber:
    def __init__(self) -> None:
        # Serve also imports this file just to find `app`. Only a replica should wait for torch.
        from model import SpeechModel

        self.model = SpeechModel(os.environ.get("MODEL_ID", DEFAULT_MODEL))
        self.turn = asyncio.Lock()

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

    # Not batched: this model has no attention mask, so padding would change its answers.
    async def transcribe(self, recording: bytes) -> str:
        windows = read_windows(recording)
        heard = []
        while (window := await asyncio.to_thread(next, windows, None)) is not None:
            # A window a turn: memory stays flat, and a short clip never waits out a long one.
            async with self.turn:
                heard.append(await asyncio.to_thread(self.model.listen, window))
        return await asyncio.to_thread(self.model.spell, stitch(heard))


app = Transcriber.bind()
