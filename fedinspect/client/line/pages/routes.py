"""The station pages. They only show; their buttons call the REST interface."""

import json
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response

from fedinspect.client.line.history import verdicts
from fedinspect.client.line.history.pictures import size_of
from fedinspect.client.line.home import NotFoundError
from fedinspect.client.line.interfaces.rest import Id
from fedinspect.client.line.stations import Line
from fedinspect.client.sampling import Why
from fedinspect.pages import page_templates
from fedinspect.web.html import page_response
from fedinspect.web.login import Logins

_ON_A_PAGE = 24


class StationPages:
    def __init__(self, line: Line, logins: Logins | None) -> None:
        self._line, self._home, self._logins = line, line.home, logins
        self._templates = page_templates("fedinspect.client.line.pages")
        self._templates.filters["why"] = lambda why: Why(why).text

    def add_to(self, app: FastAPI) -> None:
        routes = APIRouter(include_in_schema=False)
        pages = {
            "/": self._recent,
            "/lab": self._lab,
            "/stations": self._stations,
            "/parts/{number}": self._part,
        }
        for path, page in pages.items():
            routes.add_api_route(path, page)  # type: ignore[arg-type]
        if self._logins:
            routes.add_api_route("/login", self._login, methods=["GET", "POST"])
            routes.add_api_route("/logout", self._logins.end, methods=["POST"])
        app.include_router(routes)

    def render(self, request: Request, page: str, code: int = 200, **content: Any) -> Response:
        shared = {
            "page": page,
            "account": request.scope["account"],
            "alarms": self._line.alarms.standing(),
            "names": list(self._line.stations),
            "checks_units": any(station.settings.conformity for station in self._line.stations.values()),
        }
        return page_response(self._templates.get_template(f"{page}.html"), code, **shared, **content)

    async def _login(self, request: Request) -> Response:
        assert self._logins
        return await self._logins.log_in(
            request, "token", lambda code: self.render(request, "login", code, wrong=code != 200)
        )

    def _recent(
        self, request: Request, station: str = "", verdict: str = "", part_id: str = "", before: Id = 0
    ) -> Response:
        asked = {"station": station, "verdict": verdict, "part_id": part_id.strip()}
        rows = verdicts.search(self._home, **asked, before=before, limit=_ON_A_PAGE, any_case=True)
        return self.render(request, "verdicts", rows=rows, asked=asked, more=len(rows) == _ON_A_PAGE)

    def _lab(self, request: Request, station: str = "", after: Id = 0) -> Response:
        rows = verdicts.lab_queue(self._home, station=station, after=after, limit=_ON_A_PAGE)
        waiting = sum(
            one["lab_queue"] for one in self._line.status()["stations"] if station in ("", one["name"])
        )
        return self.render(
            request, "lab", rows=rows, station=station, waiting=waiting, more=len(rows) == _ON_A_PAGE
        )

    def _stations(self, request: Request) -> Response:
        periodic = [
            name for name, one in self._line.stations.items() if one.lab and not one.lab.sampler.skilled
        ]
        return self.render(request, "stations", stations=self._line.status()["stations"], periodic=periodic)

    def _part(self, request: Request, number: int) -> Response:
        try:
            row = verdicts.stored(self._home, number)
        except NotFoundError as error:
            return self.render(request, "missing", 404, message=str(error))
        station = self._line.stations.get(row["station"])
        inspector = station.inspector if station else None
        roles = inspector.usecase.document().get("classes") if inspector else None
        found = json.loads(row["findings"]).get("detections", [])
        boxes = json.loads(row["boxes"]) if row["boxes"] else found
        if row["label"] == "ok" and roles:
            boxes = [box for box in boxes if roles.get(box["class"]) != "defect"]
        return self.render(
            request,
            "part",
            row=row,
            size=size_of(self._home, row),
            roles=roles,
            boxes=[{"class": box["class"], "box": box["box"]} for box in boxes],
            parameters=json.loads(row["parameters"] or "{}"),
            labels=self._home.database.rows(
                "SELECT * FROM labels WHERE verdict = ? ORDER BY id DESC", number
            ),
        )
