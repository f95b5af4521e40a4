"""Iris species: {"features": [four numbers]} -> {"prediction", "confidence", "probabilities"}."""

import asyncio
from codecs import BOM_UTF8
from typing import Annotated

from pydantic import AliasChoices, BaseModel, Field, ValidationError
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

# Bounded, since a NaN or a number that overflows float32 gives probabilities JSON cannot hold.
Measurement = Annotated[float, Field(ge=-1e6, le=1e6, allow_inf_nan=False)]


class Flower(BaseModel):
    features: list[Measurement] = Field(
        min_length=4, max_length=4, validation_alias=AliasChoices("features", "data")
    )


@serve.deployment
class Iris:
    def __init__(self) -> None:
        # Serve also imports this file just to find `app`. Only a replica should wait for torch.
        from model import IrisModel

        self.model = IrisModel()

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            flower = Flower.model_validate_json((await request.body()).removeprefix(BOM_UTF8))
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"])) or "body"
            return JSONResponse({"error": f"{place}: {problem['msg']}"}, 400)
        # Not batched: this network takes less time than a batch would take to gather.
        return JSONResponse(await asyncio.to_thread(self.model.predict, flower.features))


app = Iris.bind()
