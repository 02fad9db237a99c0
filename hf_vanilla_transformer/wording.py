"""The library's messages name keywords, in backticks. On the command line and in a card, each is shown as its flag."""

import re
import shlex
from collections.abc import Collection

MENTION = re.compile(r"`(\w+)(?:=([^`]*)|\(([^`]*)\))?`")  # `name`, `name=value` or `function(arguments)`.
FLAG_NAMES = {"text_columns": "text-column", "settings": "set", "config": "set"}
COMMAND_NAMES = {"convert_checkpoint": "convert", "push": "push"}
LITERAL = re.compile(r"""'((?:[^'\\]|\\.)*)'|"([^"]*)"|([^\s,:{}]+)""")


def as_flags(message: str, flags: Collection[str] | None = None) -> str:
    """Whatever is in backticks and is none of these `flags`, if any are given, stays as it is."""

    def reword(found: re.Match) -> str:
        name, value, arguments = found.groups()
        if arguments is not None:
            return _as_command(name, arguments) if name in COMMAND_NAMES else found[0]
        words = _as_words(name, value)
        return " ".join(words) if flags is None or words[0] in flags else found[0]

    return MENTION.sub(reword, message)


def _as_words(name: str, value: str | None) -> list[str]:
    flag = FLAG_NAMES.get(name, name.replace("_", "-"))
    if value in (None, "True", "False"):
        return [f"--no-{flag}" if value == "False" else f"--{flag}"]
    parts = _literals(str(value))
    if name == "special_tokens" and len(parts) == 2:
        return [f"--{parts[0]}-token", parts[1]]
    if str(value).startswith("{"):
        pairs = zip(parts[::2], parts[1::2], strict=False)
        return [
            word for key, item in pairs for word in (f"--{flag}", f"{key}={'null' if item == 'None' else item}")
        ] or [""]
    return [f"--{flag}", *parts]


def _as_command(name: str, arguments: str) -> str:
    words = ["--private" if word == "private=True" else word for word in _literals(arguments)]
    return shlex.join(["vanilla-transformer", COMMAND_NAMES[name], *words])


def _literals(code: str) -> list[str]:
    return ["".join(groups).replace("\\\\", "\\") for groups in LITERAL.findall(code)]
