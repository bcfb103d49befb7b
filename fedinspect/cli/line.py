"""Inspecting on the line."""

import typer


def add_to(app: typer.Typer) -> None:
    """Register this module's commands."""
