"""Reads a model's options with the parser of `vllm serve`, so that they mean what they do there."""

import json
from argparse import Action, ArgumentError, Namespace
from collections.abc import Iterator, Mapping
from typing import Any

from vllm.entrypoints.common import cli_args
from vllm.utils.argparse_utils import FlexibleArgumentParser

from raydock_runtime.documents.spelling import suggestion


def parse_options(options: Mapping[str, Any]) -> Namespace:
    parser = cli_args.make_arg_parser(FlexibleArgumentParser(exit_on_error=False))
    actions = {flag: action for action in parser._actions for flag in action.option_strings}
    words: list[str] = []
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if flag not in actions:
            names = [action.dest for action in actions.values()]
            raise ValueError(f"vLLM has no setting {name}. {suggestion(name, names)}")
        words += _words(flag, value, actions[flag])
    try:
        arguments: Namespace = parser.parse_args(words)
    except ArgumentError as error:
        raise ValueError(f"vLLM refuses engine_kwargs: {error}") from None
    cli_args.validate_parsed_serve_args(arguments)
    cli_args.init_parser_plugin(arguments)
    cli_args.validate_api_server_args(arguments)
    return arguments


def _words(flag: str, value: Any, action: Action) -> Iterator[str]:
    if value is None:
        return
    if action.nargs == 0 and isinstance(value, bool):
        opposite = f"--no-{flag.removeprefix('--')}"
        yield from [flag] if value else {opposite} & set(action.option_strings)
    elif action.nargs in ("+", "*"):
        items = value if isinstance(value, list) else [value]
        yield from [flag, *map(_text, items)] if items else ()
    elif isinstance(value, list) and action.type is not json.loads:
        yield from (f"{flag}={_text(item)}" for item in value)
    else:
        yield f"{flag}={_text(value)}"


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
