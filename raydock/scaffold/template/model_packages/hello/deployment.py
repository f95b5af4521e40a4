"""Guesses a text's language from its most common words. Replace it with your own model."""

import json
import re
from pathlib import Path

from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

# Relative to this file, so that the path works both locally and in the container.
WORDS = Path(__file__).with_name("words.json")


@serve.deployment
class LanguageGuesser:
    def __init__(self) -> None:
        # Load the model here: the health check passes only after __init__ returns.
        words = json.loads(WORDS.read_bytes())
        self.vocabularies = {language: set(text.split()) for language, text in words.items()}

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            text = (await request.json())["text"]
        except (ValueError, KeyError, TypeError):
            text = None
        if not isinstance(text, str):
            return JSONResponse({"error": 'send JSON with a string under "text"'}, 400)
        return JSONResponse({"language": self.predict(text)})

    def predict(self, text: str) -> str | None:
        words = set(re.findall(r"\w+", text.lower()))
        hits, language = max(
            (len(words & known), name) for name, known in self.vocabularies.items()
        )
        return language if hits else None


app = LanguageGuesser.bind()
