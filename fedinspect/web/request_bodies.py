"""Reads a request's body within limits of size and time."""

import asyncio
from urllib.parse import parse_qsl

from starlette.requests import ClientDisconnect, Request

from fedinspect.federation.documents import RefusedError

MAX_FORM_BYTES = 4096
_LONGEST_SILENCE = 60


async def read_body(request: Request, most_bytes: int) -> bytes:
    too_large = RefusedError("too-large", f"The request is larger than the limit of {most_bytes} bytes.")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    pieces, size, stream = [], 0, request.stream()
    try:
        while (piece := await asyncio.wait_for(anext(stream, None), _LONGEST_SILENCE)) is not None:
            if (size := size + len(piece)) > most_bytes:
                raise too_large
            pieces.append(piece)
    except (ClientDisconnect, TimeoutError) as error:
        raise RefusedError("malformed", "The request was cut off.") from error
    return b"".join(pieces)


async def read_form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await read_body(request, MAX_FORM_BYTES)).decode(errors="replace")))
