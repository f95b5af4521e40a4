"""Sentence embeddings: {"text": str} -> {"embedding": [384 numbers], "batch_size"}.

Each request holds one text, and Serve batches those that arrive together. A client that waits for
each response before it sends the next gets batches of one: client.py shows the difference.
"""

import asyncio
import os
from codecs import BOM_UTF8
from typing import Any

from pydantic import BaseModel, ValidationError
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class Query(BaseModel):
    text: str


@serve.deployment
class Embedder:
    def __init__(self) -> None:
        # Imported here because torch is slow to import, and only a replica needs it.
        from model import EmbeddingModel

        self.model = EmbeddingModel(os.environ.get("MODEL_ID", DEFAULT_MODEL))

    async def __call__(self, request: Request) -> JSONResponse:
        # Validate before batching: an exception inside a batch fails every request in it.
        try:
            query = Query.model_validate_json((await request.body()).removeprefix(BOM_UTF8))
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"])) or "body"
            return JSONResponse({"error": f"{place}: {problem['msg']}"}, 400)
        # The caller passes one text and gets one result. The method takes and returns lists.
        return JSONResponse(await self.embed(query.text))

    # A batch starts when it is full or its first request has waited 5 ms, whichever is sooner.
    @serve.batch(max_batch_size=32, batch_wait_timeout_s=0.005)
    async def embed(self, texts: list[str]) -> list[dict[str, Any]]:
        # In a thread: a blocked event loop could not collect the next batch.
        embeddings = await asyncio.to_thread(self.model.embed, texts)
        return [{"embedding": embedding, "batch_size": len(texts)} for embedding in embeddings]


app = Embedder.bind()
