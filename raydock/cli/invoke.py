import sys
from functools import partial

import typer

from raydock.cli import request_options as options


def invoke(
    target: options.UrlOrService,
    body: options.Body = None,
    env: options.Env = "dev",
    content_type: options.ContentType = None,
    accept: options.Accept = None,
    route: options.Route = None,
    stream: options.Stream = False,
    timeout: options.Timeout = None,
) -> None:
    """Send one request to a URL or a deployed service.

    The answer goes to standard output, byte for byte. For an asynchronous endpoint, the body
    goes through the environment's bucket and the command waits for the answer. A model's error
    is shown with the command that reads its logs, and the exit status is 1.
    """
    from raydock.client.exchange import ask
    from raydock.client.targets import resolve

    show = partial(typer.echo, err=True)
    where, request = resolve(target, body, env, stream=stream, show=show)
    request = request.with_options(content_type, accept, route)
    ask(where, request, partial(typer.echo, nl=False), timeout)
    if sys.stdout.isatty():
        typer.echo()
