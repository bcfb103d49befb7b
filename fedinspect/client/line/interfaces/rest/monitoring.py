"""The routes that monitoring calls."""

from typing import Any

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.responses import JSONResponse

from fedinspect.client.line.stations import Line


def add_routes(routes: APIRouter, line: Line) -> None:
    @routes.get("/health", openapi_extra={"security": [{}]})
    async def health() -> JSONResponse:
        """503 while a station lacks its release or its source, or verdicts cannot be kept."""
        now = line.health()
        return JSONResponse(now, 200 if now["healthy"] else 503)

    @routes.get("/v1/alarms")
    async def list_alarms() -> list[dict[str, Any]]:
        return line.alarms.standing()

    @routes.get("/metrics", response_class=Response)
    def metrics() -> Response:
        return Response(line.plumbing.meters.text(line.status()), media_type=CONTENT_TYPE_LATEST)
