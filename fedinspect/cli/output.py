"""Results on standard output."""

import json
import re
from collections.abc import Iterable, Sequence

_NOT_PRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Keep file and class names from steering the terminal."""
    return _NOT_PRINTABLE.sub("?", text)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def say_json(content: object) -> None:
    print(json.dumps(content, allow_nan=False), flush=True)


def cell(value: object) -> str:
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip())
