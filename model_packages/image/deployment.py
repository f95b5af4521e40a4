"""ImageNet classes: image bytes -> {"predictions": [{"class_id", "class_name", "probability"}]}."""

import asyncio
import os
from typing import Any

from photos import UnreadablePhotoError, read_photo
from PIL.Image import Image
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse


@serve.deployment
class Classifier:
    def __init__(self) -> None:
        # Imported here because torch is slow to import, and only a replica needs it.
        from model import ImageModel

        self.model = ImageModel(
            os.environ.get("MODEL_NAME", "densenet161"), os.environ.get("MODEL_WEIGHTS")
        )

    async def __call__(self, request: Request) -> JSONResponse:
        # Decode before batching: an exception inside a batch fails every request in it.
        try:
            photo = await asyncio.to_thread(read_photo, await request.body(), self.model.side)
        except UnreadablePhotoError as error:
            return JSONResponse({"error": str(error)}, 400)
        return JSONResponse({"predictions": await self.classify(photo)})

    @serve.batch(max_batch_size=16, batch_wait_timeout_s=0.005)
    async def classify(self, photos: list[Image]) -> list[list[dict[str, Any]]]:
        return await asyncio.to_thread(self.model.predict, photos)


app = Classifier.bind()
