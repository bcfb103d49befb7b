"""Results on standard output."""

import json
from collections.abc import Iterable, Sequence

from fedinspect.terminal import one_line, printable


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def say_json(content: object) -> None:
    print(json.dumps(content, allow_nan=False), flush=True)


def cell(value: object) -> str:
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else one_line(str(value))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip())
