"""The values of a JSON file, one at a time. Parsed whole, a file takes several times its size in memory."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import ijson

from ...errors import UserError
from .files import File

DECODER = json.JSONDecoder(parse_int=str, strict=False)  # Every cell ends as text, and may hold a raw tab.
BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")
# The first half of an emoji without its second, which ijson would turn into other characters.
HALF_ESCAPE = re.compile(r"\\\\|(\\u[dD][89abAB]..(?!\\u[dD][c-fC-F]))")
DEPTH_CHANGE = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
Value = tuple[Any, bool]  # With whether it stands in an array.


def read_values(file: File) -> Iterator[Value]:
    """The items of the file's array, or its values one after another, as `Dataset.to_json` writes them."""
    count = 0
    with file.text() as text:
        try:
            for value in _streamed(text):
                yield value
                count += 1
        except (ijson.JSONError, UnicodeError):
            # ijson takes no NaN, raw tab or trailing comma, which real files have, and names no line in its errors.
            text.seek(0)
            file.require_decoded(whole := text.read())
            yield from islice(_parsed_whole(whole, file.name), count, None)


class _Utf8:
    """Text in the form that ijson reads."""

    def __init__(self, text: IO[str]) -> None:
        self.text = text

    def read(self, size: int) -> bytes:
        chunk = self.text.read(size)
        while "\\" in chunk[-6:] and (more := self.text.read(7)):  # So that no escape is cut in two.
            chunk += more
        return HALF_ESCAPE.sub(lambda found: "\ufffd" if found[1] else found[0], chunk).encode()


def _streamed(text: IO[str]) -> Iterator[Value]:
    """From bare events, because the memory of `ijson.items` grows with the square of a file's depth."""
    depth, in_array, builder = 0, False, ijson.ObjectBuilder()
    for event, content in ijson.basic_parse(_Utf8(text), multiple_values=True, use_float=True):
        if not depth and event == ("end_array" if in_array else "start_array"):
            in_array = not in_array
            continue
        builder.event(event, content)
        if not (depth := depth + DEPTH_CHANGE.get(event, 0)):
            yield builder.value, in_array


def _parsed_whole(text: str, name: str) -> Iterator[Value]:
    position, in_array = 0, False
    try:
        while (position := BETWEEN_VALUES.match(text, position).end()) < len(text) or in_array:  # type: ignore[union-attr]
            if text.startswith("]" if in_array else "[", position):
                position, in_array = position + 1, not in_array
            else:
                value, position = DECODER.raw_decode(text, position)
                yield value, in_array
    except json.JSONDecodeError as error:
        remedy = "Mend it there, or save it again."
        raise UserError(f"{name} is not JSON at line {error.lineno:,}: {error.msg}. {remedy}") from None
