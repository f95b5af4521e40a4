"""The deployments of the scenarios. Each does what its query string says."""

import asyncio
import os
import time

import ray
from events import file, note, note_replica, noting, release
from fastapi import BackgroundTasks, FastAPI, Request, WebSocket, WebSocketDisconnect
from pydantic import BaseModel
from ray import serve
from starlette.responses import Response, StreamingResponse

deployment = serve.deployment(ray_actor_options={"num_cpus": 0})
routes = FastAPI()


@deployment
class Probe:
    def __init__(self, child=None):
        context = serve.get_replica_context()
        if (broken := file(f"{context.app_name}.broken")).exists():
            broken.unlink()
            raise ValueError("not this time")
        while file(f"{context.app_name}.gated").exists():
            time.sleep(0.02)
        self.child, self.config, self.order = child, None, []
        self.running = self.most_running = 0
        note_replica()

    def __del__(self):
        note(f"deleted.{os.getpid()}")

    def reconfigure(self, config):
        self.config = config

    async def check_health(self):
        if file(f"unwell.{os.getpid()}").exists():
            raise RuntimeError("unwell")
        while file(f"hanging.{os.getpid()}").exists():
            await asyncio.sleep(0.1)

    async def __call__(self, request):
        query = dict(request.query_params)
        size = 0 if "early" in query else len(await request.body())
        target = serve.get_app_handle(query["app"]) if "app" in query else self.child
        if "stream" in query:
            stream = target.options(stream=True).lines.remote if target else self.lines
            return StreamingResponse(stream(query))
        if "flood" in query:
            return StreamingResponse(self.flood(query))
        result = await (target.work.remote(query) if target else self.work(query))
        return {"size": size, "model": serve.get_multiplexed_model_id(), **result}

    async def work(self, query):
        name = query.get("name", "nameless")
        self.order.append(name)
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        try:
            with noting(name):
                if "hold" in query:
                    await release(name)
                while "block" in query and not file(f"{name}.released").exists():
                    time.sleep(0.02)
                if "fail" in query:
                    raise KeyError("asked to fail")
        finally:
            self.running -= 1
        facts = {"order": self.order, "most_running": self.most_running, "config": self.config}
        return {"pid": os.getpid(), **facts}

    async def lines(self, query):
        with noting(query["name"]):
            yield "first\n"
            while not file(f"{query['name']}.released").exists():
                await asyncio.sleep(0.05)
                if "tick" in query:
                    yield "tick\n"
            if "fail" in query:
                raise KeyError("asked to fail")
            yield "last\n"

    async def flood(self, query):
        with noting(query["name"]):
            for megabytes in range(1, int(query["flood"]) + 1):
                note(f"{query['name']}.made", megabytes)
                yield bytes(2**20)
                await asyncio.sleep(0)


class Item(BaseModel):
    count: int


@deployment
@serve.ingress(routes)
class Api:
    @routes.api_route("/scope/{rest:path}", methods=["GET", "HEAD", "PUT", "DELETE", "OPTIONS"])
    async def scope(self, request: Request):
        keys = ("method", "path", "raw_path", "root_path", "query_string", "scheme", "headers")
        return {key: request.scope[key] for key in keys} | {"client": request.client.host}

    @routes.post("/headers")
    async def headers(self, request: Request):
        return dict(request.headers)

    @routes.post("/echo")
    async def echo(self, request: Request, status: int = 200):
        response = Response(await request.body(), status)
        response.set_cookie("one", "1")
        response.set_cookie("two", "2")
        return response

    @routes.post("/item")
    def item(self, item: Item):
        return item

    @routes.post("/later")
    def later(self, name: str, tasks: BackgroundTasks):
        async def afterwards():
            with noting(name):
                await release(name)

        tasks.add_task(afterwards)

    @routes.websocket("/socket")
    async def socket(self, socket: WebSocket, name: str = "nameless", refuse: bool = False):
        if refuse:
            return await socket.close()
        await socket.accept(subprotocol=next(iter(socket.scope["subprotocols"]), None))
        try:
            while (message := await socket.receive())["type"] == "websocket.receive":
                if message.get("text") == "goodbye":
                    return await socket.close(4001, "as asked")
                await socket.send({**message, "type": "websocket.send"})
            raise WebSocketDisconnect(message["code"])
        except WebSocketDisconnect as disconnect:
            note(f"{name}.disconnected", disconnect.code)


@deployment
def returns(request):
    values = {"text": "é", "bytes": b"\xff", "json": {"a": [1]}, "none": None, "number": 1.5}
    return values.get(request.query_params.get("kind"), Item(count=1))


@deployment
class Batched:
    @serve.batch(max_batch_size=4, batch_wait_timeout_s=3)
    async def batch(self, queries):
        if any("fail" in query for query in queries):
            raise KeyError("asked to fail")
        return [{"name": query.get("name"), "batch": len(queries)} for query in queries]

    @serve.batch(max_batch_size=4, batch_wait_timeout_s=3)
    async def streams(self, queries):
        for step in range(2):
            yield [f"{query['name']} {step} of {len(queries)}\n" for query in queries]

    async def __call__(self, request):
        if not (query := dict(request.query_params)):
            return None
        if "stream" in query:
            return StreamingResponse(self.streams(query))
        return await self.batch(query)


@deployment
class Multiplexed:
    def __init__(self):
        self.loads = []
        note_replica()

    @serve.multiplexed(max_num_models_per_replica=2)
    async def load(self, model):
        self.loads.append(model)
        return model

    async def __call__(self):
        model = serve.get_multiplexed_model_id()
        return {"pid": os.getpid(), "model": model and await self.load(model), "loads": self.loads}


@ray.remote(num_cpus=0)
class Counter:
    def __init__(self):
        self.count = 0

    def add(self):
        self.count += 1
        return self.count


@deployment
class Placed:
    def __init__(self):
        note_replica()

    async def __call__(self, request):
        if "count" in request.query_params:
            return await serve.get_deployment_actor("counter").add.remote()
        group, gang = (
            ray.util.get_current_placement_group(),
            serve.get_replica_context().gang_context,
        )
        return {"bundles": group and group.bundle_specs, "gang": gang and gang.world_size}


probe = Probe.bind()
composed = Probe.bind(Probe.options(name="Child").bind())
api = Api.bind()
returning = returns.bind()
batched = Batched.bind()
multiplexed = Multiplexed.bind()
placed = Placed.bind()
