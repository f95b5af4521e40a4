"""Sentiment of English text: {"text": str or [str]} -> {"predictions": [{"label", "score"}]}."""

import asyncio
import os
from codecs import BOM_UTF8
from itertools import islice
from typing import Any

from pydantic import BaseModel, Field, ValidationError, field_validator
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

DEFAULT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


class Query(BaseModel):
    text: list[str] = Field(max_length=1024)

    @field_validator("text", mode="before")
    @classmethod
    def one_or_many(cls, text: object) -> object:
        return text if isinstance(text, list) else [text]


@serve.deployment
class Sentiment:
    def __init__(self) -> None:
        # Imported here because torch is slow to import, and only a replica needs it.
        from model import SentimentModel

        # A service's `weights` are already on its disk, so they need no network.
        staged = os.environ.get("RAYDOCK_WEIGHTS")
        default = f"{staged}/model" if staged else DEFAULT_MODEL
        self.model = SentimentModel(os.environ.get("MODEL_ID", default))

    async def __call__(self, request: Request) -> JSONResponse:
        # Validate before batching: an exception inside a batch fails every request in it.
        try:
            query = Query.model_validate_json((await request.body()).removeprefix(BOM_UTF8))
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"])) or "body"
            return JSONResponse({"error": f"{place}: {problem['msg']}"}, 400)
        return JSONResponse({"predictions": await self.classify(query.text)})

    # A short wait is enough: under load, the next batch fills while this one runs.
    @serve.batch(max_batch_size=64, batch_wait_timeout_s=0.002)
    async def classify(self, queries: list[list[str]]) -> list[list[dict[str, Any]]]:
        texts = [text for query in queries for text in query]
        # In a thread, so that the event loop keeps accepting requests.
        predictions = iter(await asyncio.to_thread(self.model.predict, texts))
        return [list(islice(predictions, len(query))) for query in queries]


app = Sentiment.bind()
