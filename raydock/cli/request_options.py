"""The arguments and options that `invoke` and `load` share."""

from typing import Annotated

from typer import Argument, Option

UrlOrService = Annotated[str, Argument(help="A URL, or the name of a service in the environment.")]
Body = Annotated[
    str | None,
    Argument(
        help="JSON, a file, or - for standard input. "
        "Default: what is piped in, or else the service's sample request."
    ),
]
Env = Annotated[str, Option("--env", "-e", help="The service's environment: a name or a file.")]
ContentType = Annotated[
    str | None, Option(help="The body's media type. Default: by the file's extension, or JSON.")
]
Accept = Annotated[str | None, Option(help="The media type to ask for. Default: JSON.")]
Route = Annotated[str | None, Option(help="The application route to call, such as /translate.")]
Stream = Annotated[
    bool,
    Option("--stream", help="Use SageMaker's streaming call. An answer from a URL always streams."),
]
Timeout = Annotated[
    float | None,
    Option(min=0.001, help="Seconds to wait for a whole answer. Default: as long as it takes."),
]
