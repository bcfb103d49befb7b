"""Mistakes that a user can put right."""

from collections.abc import Sequence

from fedinspect.terminal import one_line


class UserError(Exception):
    """Its message gives the cause and the remedy, and is shown without a traceback."""


class NewerFormatError(UserError):
    def __init__(self, source: object) -> None:
        super().__init__(f"{source} is in a newer format. Upgrade fedinspect.")


def listing(lines: Sequence[str], most: int = 10) -> str:
    """Return the first few lines indented, with a count of the rest."""
    shown = [f"  {one_line(line)}" for line in lines[:most]]
    if len(lines) > most:
        shown.append(f"  and {len(lines) - most} more")
    return "\n".join(shown)
