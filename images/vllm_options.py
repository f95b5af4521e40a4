"""Lists the names that the LLM image's vLLM takes. `make test-images` runs it in the image."""

import dataclasses

from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.entrypoints.common.cli_args import make_arg_parser
from vllm.utils.argparse_utils import FlexibleArgumentParser

parser = make_arg_parser(FlexibleArgumentParser(add_help=False))
engine = {field.name for field in dataclasses.fields(AsyncEngineArgs)}
server = {action.dest for action in parser._actions if action.option_strings}
for name in sorted(name for name in engine | server if not name.startswith("_")):
    print(name, *["engine"] * (name in engine), *["server"] * (name in server))
