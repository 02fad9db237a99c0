"""The `vanilla-transformer` command: argument parsing and printing only.

Each module here has `add_parser(commands)` and `run(arguments)`, and imports the library inside `run`,
so that `--help` answers without importing torch.
"""

import argparse
import importlib
import io
import logging
import os
import re
import sys
from collections.abc import Collection, Sequence

from ..errors import UserError
from ..wording import as_flags

COMMANDS = (
    *("demo", "preview", "train", "push", "evaluate", "compare", "translate", "classify", "score"),
    *("attention", "align", "explain", "serve", "convert", "export"),
)
INTERRUPTED = 130  # The shell's status for Ctrl-C.


class MessageFormatter(logging.Formatter):
    def __init__(self, flags: Collection[str]) -> None:
        super().__init__()
        self.flags = flags

    def format(self, record: logging.LogRecord) -> str:
        return ("warning: " if record.levelno >= logging.WARNING else "") + as_flags(record.getMessage(), self.flags)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="vanilla-transformer", description="Train, run and look inside the 2017 Transformer, on your own data."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f".{name}", __name__)
        command = module.add_parser(commands)
        command.set_defaults(run=module.run, usage=command.format_usage)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    flags = set(re.findall(r"--[\w-]+", arguments.usage()))
    # The libraries' own bars and notices would bury ours.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    logger, handler = logging.getLogger("hf_vanilla_transformer"), logging.StreamHandler()
    handler.setFormatter(MessageFormatter(flags))
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        status = arguments.run(arguments) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # As under `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (UserError, OSError) as error:
        print(f"error: {as_flags(str(error), flags)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interruption:
        print(f"Interrupted. {as_flags(str(interruption), flags)}".strip(), file=sys.stderr)
        return INTERRUPTED
    finally:
        logger.removeHandler(handler)
