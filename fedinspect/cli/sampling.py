"""Deciding what goes to the lab."""

import typer


def add_to(app: typer.Typer) -> None:
    """Register this module's commands."""
