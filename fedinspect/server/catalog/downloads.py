"""A published release's files. Whatever holds weights needs a token, unless it was published as open."""

import base64
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse

from fedinspect.aas.names import FILES, PACKAGE_TYPE, PLOT, media_type
from fedinspect.server.catalog import customers, shelf
from fedinspect.server.home import CoordinatorHome
from fedinspect.shared_models.release import MANIFEST, MODEL_CARD, SIGNATURE, SIGNING_KEY

_PUBLIC = (MANIFEST, SIGNATURE, SIGNING_KEY, MODEL_CARD, PLOT)
_INERT = {"content-security-policy": "default-src 'none'; sandbox", "x-content-type-options": "nosniff"}


def not_published() -> HTTPException:
    return HTTPException(404, "The catalog has no such thing.")


def _token(request: Request) -> str:
    """Programs send it as a bearer token. A browser asks for it as a password."""
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(given).decode().partition(":")[2].strip()
    return given.strip()


def _package(home: CoordinatorHome, request: Request, release: str, *, guarded: bool) -> Path:
    row = home.database.row("SELECT usecase, open FROM published WHERE name = ?", release)
    if not row or not (file := shelf.package_file(home, release)).is_file():
        raise not_published()
    if guarded and not row["open"] and not customers.may_fetch(home, _token(request), row["usecase"]):
        raise HTTPException(
            401,
            f"The weights of '{row['usecase']}' need a token for it from the catalog's operator.",
            {"www-authenticate": 'Basic realm="Any name, and your token as the password", Bearer'},
        )
    return file


def package(home: CoordinatorHome, request: Request, release: str) -> Response:
    file = _package(home, request, release, guarded=True)
    return FileResponse(file, headers=_INERT, media_type=PACKAGE_TYPE, filename=file.name)


def attachment(home: CoordinatorHome, request: Request, release: str, name: str) -> Response:
    with zipfile.ZipFile(_package(home, request, release, guarded=name not in _PUBLIC)) as archive:
        if not (member := archive.NameToInfo.get(FILES[1:] + name)):
            raise not_published()
        headers = {
            "content-length": str(member.file_size),
            "content-disposition": f'inline; filename="{name}"',
        }
        # An open member outlives its archive's closing.
        return StreamingResponse(_pieces(archive.open(member)), 200, headers | _INERT, media_type(name))


def _pieces(content: IO[bytes]) -> Iterator[bytes]:
    with content:
        while piece := content.read(1 << 20):
            yield piece
