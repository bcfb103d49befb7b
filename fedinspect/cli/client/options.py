"""What several of plant IT's commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from fedinspect.client.home import PlantHome


Proxy = Annotated[
    str | None,
    typer.Option(metavar="URL", help="An HTTP proxy, or 'none'. Remembered. [default: HTTPS_PROXY]"),
]


Ca = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="The CA of a proxy that re-signs TLS. Remembered."),
]


def open_home(root: Path, *, create: bool = False) -> "PlantHome":
    from fedinspect.client.home import PlantHome

    return PlantHome.open(root, create=create)
