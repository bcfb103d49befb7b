"""Answers that are files."""

from collections.abc import Iterator, Sequence
from typing import Any

from starlette.responses import Response, StreamingResponse

from fedinspect.client.line.history import audit


def picture(content: bytes, kind: str = "image/jpeg") -> Response:
    headers = {"cache-control": "private, max-age=300", "x-content-type-options": "nosniff"}
    return Response(content, headers=headers, media_type=kind)


def export(
    name: str, entries: Iterator[dict[str, Any]], form: audit.Format, columns: Sequence[str]
) -> Response:
    return StreamingResponse(
        audit.exported(entries, form, columns),
        media_type="text/csv" if form == "csv" else "application/jsonl",
        headers={"content-disposition": f'attachment; filename="{name}.{form}"'},
    )
