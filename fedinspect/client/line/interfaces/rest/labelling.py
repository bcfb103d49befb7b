"""The routes for the lab: its queue, and its results."""

from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

from fastapi import APIRouter, Body, Response, UploadFile
from pydantic import Discriminator, Tag

from fedinspect.client.line.history import lab_files, labels, verdicts
from fedinspect.client.line.history.labels import Label, Receipt
from fedinspect.client.line.history.verdicts import Record
from fedinspect.client.line.interfaces.rest.parameters import Id, Limit, Who
from fedinspect.client.line.interfaces.rest.schemas import StoredVerdict
from fedinspect.client.line.stations import Line

OneOrMore = Annotated[
    Annotated[list[Label], Tag("labels")] | Annotated[Label, Tag("label")],
    Discriminator(lambda given: "labels" if isinstance(given, list) else "label"),
]


def add_routes(routes: APIRouter, line: Line) -> None:
    refused: dict[int | str, dict[str, Any]] = {
        422: {"model": Receipt, "description": "Some were not stored"}
    }

    def learnt(receipt: Receipt, response: Response) -> Receipt:
        line.follow()
        response.status_code = 422 if receipt.problems else 200
        return receipt

    @routes.get("/v1/lab", response_model=list[StoredVerdict])
    def lab_queue(station: str = "", after: Id = 0, limit: Limit = 50) -> list[Record]:
        """The parts that await a result, the longest waiting first."""
        return [
            verdicts.public(row)
            for row in verdicts.lab_queue(line.home, station=station, after=after, limit=limit)
        ]

    @routes.post("/v1/labels", responses=refused)
    def add_labels(given: Annotated[OneOrMore, Body()], who: Who, response: Response) -> Receipt:
        """Store results, in any order. Those that fit a part are stored even if others do not."""
        placed = (
            [(f"Label {at}: ", one) for at, one in enumerate(given, 1)]
            if isinstance(given, list)
            else [("", given)]
        )
        return learnt(labels.add_labels(line.home, placed, who), response)

    @routes.post("/v1/labels/file", responses=refused)
    def import_labels(file: UploadFile, who: Who, response: Response) -> Receipt:
        """Store a CSV, Excel or Parquet table with the columns `part_id` and `result`, as a form's `file`."""
        name = Path(PureWindowsPath(file.filename or "results.csv").name)
        return learnt(lab_files.import_labels(line.home, name, who, file.file.read()), response)
