"""Iris species: {"features": [four numbers]} -> {"prediction", "confidence", "probabilities"}."""

import asyncio
from codecs import BOM_UTF8
from typing import Annotated

from pydantic import AliasChoices, BaseModel, Field, ValidationError
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

# Limited, because a NaN or a float32 overflow gives NaN probabilities, which are not valid JSON.
Measurement = Annotated[float, Field(ge=-1e6, le=1e6, allow_inf_nan=False)]


class Flower(BaseModel):
    features: list[Measurement] = Field(
        min_length=4, max_length=4, validation_alias=AliasChoices("features", "data")
    )


@serve.deployment
class Iris:
    def __init__(self) -> None:
        # Imported here because torch is slow to import, and only a replica needs it.
        from model import IrisModel

        self.model = IrisModel()

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            flower = Flower.model_validate_json((await request.body()).removeprefix(BOM_UTF8))
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"])) or "body"
            return JSONResponse({"error": f"{place}: {problem['msg']}"}, 400)
        # Not batched: running this network is faster than waiting for a batch to fill.
        return JSONResponse(await asyncio.to_thread(self.model.predict, flower.features))


app = Iris.bind()
