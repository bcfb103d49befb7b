"""The routes that read the history."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from starlette.responses import StreamingResponse

from fedinspect.client.line.history import audit, verdicts
from fedinspect.client.line.history.verdicts import Record
from fedinspect.client.line.history.views import view_of
from fedinspect.client.line.interfaces.rest import answers
from fedinspect.client.line.interfaces.rest.parameters import Id, Limit
from fedinspect.client.line.interfaces.rest.schemas import StoredVerdict
from fedinspect.client.line.stations import Line
from fedinspect.shared_models.inspection import Verdict


def add_routes(routes: APIRouter, line: Line) -> None:
    # One picture at a time, so that a page of them takes neither the cores nor the memory that parts need.
    drawing = ThreadPoolExecutor(1, "drawing")

    @routes.get("/v1/verdicts", response_model=list[StoredVerdict])
    def list_verdicts(
        station: str = "",
        part_id: str = "",
        verdict: Verdict | None = None,
        before: Id = 0,
        limit: Limit = 50,
    ) -> list[Record]:
        """The newest first; `before` takes the last id of the page before."""
        found = verdicts.search(
            line.home, station=station, part_id=part_id, verdict=verdict, before=before, limit=limit
        )
        return [verdicts.public(row) for row in found]

    @routes.get("/v1/verdicts/{number}", response_model=StoredVerdict)
    def get_verdict(number: int) -> Record:
        return verdicts.public(verdicts.stored(line.home, number))

    @routes.get("/v1/verdicts/{number}/picture", response_class=Response)
    async def get_picture(
        number: int,
        view: Literal["original", "plain", "marked"] = "original",
        side: Annotated[int, Query(ge=64, le=4096)] = 1600,
    ) -> Response:
        """The file as it came, or a JPEG that fits `side`, with or without the findings."""

        def draw() -> bytes:
            row = verdicts.stored(line.home, number)
            station = line.stations.get(row["station"])
            return view_of(line.home, row, view, side, station.inspector if station else None)

        content = await asyncio.get_running_loop().run_in_executor(drawing, draw)
        return answers.picture(content, "application/octet-stream" if view == "original" else "image/jpeg")

    @routes.get("/v1/audit", response_class=StreamingResponse)
    def export_history(
        format: audit.Format = "csv", since: datetime | None = None, until: datetime | None = None
    ) -> Response:
        """Every verdict, label, setting, approval and alarm."""
        return answers.export(
            "line-history",
            audit.history(line.home, since, until, findings=format != "csv"),
            format,
            audit.COLUMNS,
        )
