"""A handwritten digit: {"pixels": [64 numbers from 0 to 16]} -> {"digit", "confidence"}.

This package has no config.yaml. Its settings are in the decorator, and you give its import
path, `deployment:app`, when you start it.
"""

import asyncio
import os
from codecs import BOM_UTF8
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

NUM_GPUS = float(os.environ.get("RAYSERVE_NUM_GPUS", "0"))


class Drawing(BaseModel):
    # 8 rows of 8, from the top left. 0 is the background and 16 is full ink.
    pixels: list[Annotated[float, Field(ge=0, le=16)]] = Field(min_length=64, max_length=64)


@serve.deployment(max_ongoing_requests=128, ray_actor_options={"num_gpus": NUM_GPUS})
class Digits:
    def __init__(self) -> None:
        # Imported here because torch is slow to import, and only a replica needs it.
        from model import DigitModel

        # Ray does not hide the machine's GPUs from a replica that asked for none.
        self.model = DigitModel(use_gpu=NUM_GPUS > 0)

    async def __call__(self, request: Request) -> JSONResponse:
        # Validate before batching: an exception inside a batch fails every request in it.
        try:
            drawing = Drawing.model_validate_json((await request.body()).removeprefix(BOM_UTF8))
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"])) or "body"
            return JSONResponse({"error": f"{place}: {problem['msg']}"}, 400)
        return JSONResponse(await self.classify(drawing.pixels))

    # No wait: a batch holds the requests that arrived while the previous batch ran.
    @serve.batch(max_batch_size=64, batch_wait_timeout_s=0)
    async def classify(self, drawings: list[list[float]]) -> list[dict[str, Any]]:
        return await asyncio.to_thread(self.model.predict, drawings)


app = Digits.bind()
