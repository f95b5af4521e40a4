"""What Raydock adds in front of vLLM's app: one route for every API, and a default adapter."""

import hmac
import json
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from raydock_runtime import contract

# The key that tells each API's requests from the others'. vLLM's own /invocations tries each
# schema in turn, so it cannot say which field of a flawed request is wrong.
_ROUTE_BY_KEY = {
    "messages": contract.CHAT_PATH,
    "prompt": "/v1/completions",
    "input": "/v1/embeddings",
    "query": "/v1/rerank",
}
_ANY_API = ("/", contract.SAGEMAKER_INVOKE_PATH)
_UNGUARDED = ("/health", contract.SAGEMAKER_HEALTH_PATH)


class OpenAiRoutes:
    def __init__(self, app: ASGIApp, default_model: str | None, api_key: str | None) -> None:
        self._app, self._default_model, self._api_key = app, default_model, api_key
        self._read = (*_ANY_API, *(_ROUTE_BY_KEY.values() if default_model else ()))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            request = Request(scope, receive)
            if self._api_key and not self._admits(request, self._api_key):
                await _refusal(401, "The API key is missing or wrong.")(scope, receive, send)
                return
            if scope["method"] == "POST" and scope["path"] in self._read:
                await self._dispatch(request, send)
                return
        await self._app(scope, receive, send)

    def _admits(self, request: Request, key: str) -> bool:
        """vLLM checks VLLM_API_KEY on some routes only, and /invocations is not one of them."""
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        right = scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), key.encode())
        return right or request.scope["path"] in _UNGUARDED or request.method == "OPTIONS"

    async def _dispatch(self, request: Request, send: Send) -> None:
        scope, content = dict(request.scope), await request.body()
        body = _json_object(content)
        if scope["path"] in _ANY_API:
            if body is None:
                message = "The body must be a JSON object, as OpenAI's API takes."
                await _refusal(400, message)(scope, request.receive, send)
                return
            routes = (route for key, route in _ROUTE_BY_KEY.items() if key in body)
            path = next(routes, contract.SAGEMAKER_INVOKE_PATH)
            scope |= {"path": path, "raw_path": path.encode()}
        if self._default_model and body is not None and not body.get("model"):
            content = json.dumps(body | {"model": self._default_model}).encode()
        unread: list[Message] = [{"type": "http.request", "body": content}]

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        await self._app(scope, receive, send)


def _json_object(content: bytes) -> dict[str, Any] | None:
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        return None
    return body if isinstance(body, dict) else None


def _refusal(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": {"message": message, "code": status}}, status)
