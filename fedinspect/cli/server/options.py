"""What several of the operator's commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from fedinspect.server.home import CoordinatorHome


Plant = Annotated[str, typer.Argument(help="The plant's name.")]


AnyUseCase = Annotated[str, typer.Argument(metavar="USECASE", help="The use case's id, or its file.")]


def open_home(root: Path, *, create: bool = False) -> "CoordinatorHome":
    from fedinspect.server.home import CoordinatorHome

    return CoordinatorHome.open(root, create=create)


def id_of(usecase: str) -> str:
    from fedinspect.shared_models.tasks import load_usecase

    return load_usecase(Path(usecase)).id if "." in usecase else usecase
