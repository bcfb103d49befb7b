"""Progress and notes on standard error. Silent until a program asks for them."""

import logging
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from tqdm import tqdm

from fedinspect.terminal import one_line, printable

Item = TypeVar("Item")

log = logging.getLogger("fedinspect")


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        """Further lines are indented, so that no text in a message can pose as another message."""
        tqdm.write(re.sub("\n(?!  )", "\n  ", printable(self.format(record))), file=sys.stderr)


def show_progress(*, timestamps: bool = False) -> None:
    """Send this package's progress bars and notes to standard error."""
    handler = _AboveBars()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s" if timestamps else None))
    log.handlers = [handler]
    log.propagate = False
    log.setLevel(logging.INFO)


def progress_bar(description: str, total: int | None, unit: str, done: int = 0) -> "tqdm[Any]":
    """Return a bar that appears once the work has taken a second; in a log file, rarely redrawn."""
    on_terminal = sys.stderr.isatty()
    return tqdm(
        desc=one_line(description),
        total=total,
        unit=unit,
        initial=done,
        delay=1,
        mininterval=0.2 if on_terminal else 15,
        maxinterval=60,
        leave=not on_terminal,
        disable=not log.isEnabledFor(logging.INFO),
    )


def tracked(items: Iterable[Item], description: str, total: int, unit: str = "image") -> Iterator[Item]:
    """Yield the items under a progress bar."""
    with progress_bar(description, total, unit) as bar:
        for item in items:
            bar.update()
            yield item
