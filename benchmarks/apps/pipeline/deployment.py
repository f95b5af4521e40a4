"""The handler that most people write first: one blocking pipeline call for each request."""

from typing import Any

from ray import serve
from starlette.requests import Request


@serve.deployment
class Plain:
    def __init__(self) -> None:
        from transformers import pipeline

        model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
        self.pipeline = pipeline("sentiment-analysis", model=model, device="cpu")

    async def __call__(self, request: Request) -> dict[str, Any]:
        return {"predictions": self.pipeline((await request.json())["text"])}


app = Plain.bind()
