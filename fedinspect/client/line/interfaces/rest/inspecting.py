"""The routes that judge a part."""

import asyncio
import json
import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import PureWindowsPath

from fastapi import APIRouter, Request, Response
from starlette import datastructures

from fedinspect.client.line.interfaces.door import replaying
from fedinspect.client.line.interfaces.rest.schemas import PART_BODY, StoredVerdict
from fedinspect.client.line.station import MAX_INPUT_BYTES, MAX_ROW_BYTES, OverloadedError, Part
from fedinspect.client.line.stations import Line
from fedinspect.errors import UserError
from fedinspect.usecase import name_key
from fedinspect.web.request_bodies import read_body

PARTS_AT_ONCE = 128
"""Over all stations, counting those still being uploaded."""
_BYTES_A_PART = 8 << 20
"""A larger one counts as several, which bounds the memory."""


def _id_in_row(body: bytes) -> str:
    with suppress(ValueError, RecursionError):
        if len(body) <= MAX_ROW_BYTES and b"{" in body[:64] and isinstance(row := json.loads(body), dict):
            named = (value for name, value in row.items() if name_key(name) == "part_id")
            return str(next((value for value in named if value is not None), ""))
    return ""


async def _part_in(request: Request, part_id: str) -> Part:
    body = await read_body(request, MAX_INPUT_BYTES)
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        return Part(body, part_id or _id_in_row(body), "rest")
    async with Request(request.scope, replaying(body, request.receive)).form(max_files=1) as form:
        for file in form.values():
            if isinstance(file, datastructures.UploadFile):
                named = part_id or str(form.get("part_id", "")) or PureWindowsPath(file.filename or "").stem
                return Part(await file.read(), named, "rest")
    raise UserError("The form holds no file.")


def add_routes(routes: APIRouter, line: Line) -> None:
    waiters, in_hand = ThreadPoolExecutor(PARTS_AT_ONCE, "rest"), 0

    async def answer(request: Request, name: str | None, part_id: str) -> Response:
        nonlocal in_hand
        station = line.station(name)
        station.require_room()  # before the upload
        size = min(int(request.headers.get("content-length", MAX_INPUT_BYTES)), MAX_INPUT_BYTES)
        if in_hand + (weight := max(1, math.ceil(size / _BYTES_A_PART))) > PARTS_AT_ONCE:
            raise OverloadedError("The line is overloaded. Send the part again in a moment.")
        in_hand += weight
        try:
            part = await _part_in(request, part_id)
            record = await asyncio.get_running_loop().run_in_executor(waiters, station.inspect, part)
        finally:
            in_hand -= weight
        return Response(json.dumps(record), media_type="application/json")

    @routes.post("/v1/inspect", response_model=StoredVerdict, openapi_extra=PART_BODY)
    async def inspect(request: Request, part_id: str = "") -> Response:
        """Judge a part at the line's only station."""
        return await answer(request, None, part_id)

    @routes.post("/v1/stations/{station}/inspect", response_model=StoredVerdict, openapi_extra=PART_BODY)
    async def inspect_at_station(request: Request, station: str, part_id: str = "") -> Response:
        """Judge a part. One that cannot be read, or is not judged in time, gets the verdict `error`."""
        return await answer(request, station, part_id)
