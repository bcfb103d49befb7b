"""Publishing, finding and installing models."""

import typer


def add_to(app: typer.Typer) -> None:
    """Register this module's commands."""
