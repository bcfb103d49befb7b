"""The routes that change what a station runs, or takes as normal."""

from typing import Any

from fastapi import APIRouter

from fedinspect.client.line import drift
from fedinspect.client.line.interfaces.rest.parameters import Someone
from fedinspect.client.line.interfaces.rest.schemas import StationStatus
from fedinspect.client.line.stations import Line
from fedinspect.client.line.status import station_status
from fedinspect.client.line.updates import approval


def add_routes(routes: APIRouter, line: Line) -> None:
    def followed(station: str) -> dict[str, Any]:
        line.follow()
        return station_status(line.home, station)

    @routes.get("/v1/stations", response_model=list[StationStatus])
    def list_stations() -> list[dict[str, Any]]:
        return [station_status(line.home, name) for name in line.stations]

    @routes.post("/v1/stations/{station}/approve", response_model=StationStatus)
    def approve(station: str, who: Someone, release: str | None = None) -> dict[str, Any]:
        """Swap in the candidate. With `release`, only if that is still the candidate."""
        approval.approve(line.home, station, who, release)
        return followed(station)

    @routes.post("/v1/stations/{station}/rollback", response_model=StationStatus)
    def roll_back(station: str, who: Someone) -> dict[str, Any]:
        approval.roll_back(line.home, station, who)
        return followed(station)

    @routes.post("/v1/stations/{station}/accept-drift", response_model=StationStatus)
    def accept_drift(station: str, who: Someone) -> dict[str, Any]:
        """End the drift alarm, and take the next parts as the new normal."""
        drift.accept_drift(line.home, station, who)
        line.check_verdicts()
        return followed(station)
