"""Named entities: {"text": str} -> {"entities": [{"text", "label", "score", "start", "end"}]}.

Two deployments that scale separately: Entities splits the text, and Tagger runs the model.
"""

import asyncio
import os
from codecs import BOM_UTF8
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from ray import serve
from ray.serve.handle import DeploymentHandle
from sentences import split_sentences
from starlette.requests import Request
from starlette.responses import JSONResponse

DEFAULT_MODEL = "dslim/bert-base-NER"
MAX_SENTENCES = 2_000

Span = dict[str, Any]


class Document(BaseModel):
    text: str = Field(max_length=200_000)


@serve.deployment
class Tagger:
    def __init__(self) -> None:
        # Imported here, so that only the taggers spend time and memory on torch.
        from model import EntityModel

        self.model = EntityModel(os.environ.get("MODEL_ID", DEFAULT_MODEL))

    @serve.batch(max_batch_size=16, batch_wait_timeout_s=0.005)
    async def tag(self, sentences: list[str]) -> list[list[Span]]:
        return await asyncio.to_thread(self.model.tag, sentences)


@serve.deployment(user_config={"threshold": 0.8})
class Entities:
    def __init__(self, tagger: DeploymentHandle) -> None:
        self.tagger = tagger

    def reconfigure(self, user_config: dict[str, float]) -> None:
        self.threshold = user_config["threshold"]

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            text = Document.model_validate_json((await request.body()).removeprefix(BOM_UTF8)).text
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"])) or "body"
            return JSONResponse({"error": f"{place}: {problem['msg']}"}, 400)
        sentences = split_sentences(text)
        if len(sentences) > MAX_SENTENCES:
            message = f"text: {len(sentences)} sentences; send at most {MAX_SENTENCES} at a time"
            return JSONResponse({"error": message}, 400)

        # Every call is sent before any is awaited, so all the taggers work at once.
        tagged = await asyncio.gather(*(self.tagger.tag.remote(piece) for _, piece in sentences))
        entities = [
            {**span, "start": offset + span["start"], "end": offset + span["end"]}
            for (offset, _), spans in zip(sentences, tagged, strict=True)
            for span in spans
            if span["score"] >= self.threshold
        ]
        return JSONResponse({"entities": entities})


app = Entities.bind(Tagger.bind())
