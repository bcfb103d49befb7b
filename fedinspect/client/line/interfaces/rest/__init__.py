"""The REST interface. The station pages use it too."""

import sqlite3

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.responses import JSONResponse

from fedinspect import __version__
from fedinspect.client.line.home import NotFoundError
from fedinspect.client.line.interfaces.door import refusal
from fedinspect.client.line.interfaces.rest import history, inspecting, labelling, monitoring, releases
from fedinspect.client.line.interfaces.rest.parameters import Id, Limit, Someone
from fedinspect.client.line.interfaces.rest.schemas import Refusal
from fedinspect.client.line.station import UnavailableError
from fedinspect.client.line.stations import Line
from fedinspect.errors import UserError
from fedinspect.federation.documents import RefusedError

__all__ = ["Id", "Limit", "Someone", "rest_app"]


async def _refuse(_request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):
            return refusal(415, "Send the body with the header 'Content-Type: application/json'.")
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:10])
        return refusal(422, "; ".join(faults))
    if isinstance(error, UnavailableError | sqlite3.OperationalError | OSError):
        return JSONResponse({"verdict": "error", "detail": str(error)}, 503, {"retry-after": "1"})
    too_large = isinstance(error, RefusedError) and error.refusal == "too-large"
    return refusal(404 if isinstance(error, NotFoundError) else 413 if too_large else 400, str(error))


def rest_app(line: Line) -> FastAPI:
    handled = (UserError, RequestValidationError, sqlite3.OperationalError, OSError)
    app = FastAPI(
        title="fedinspect line",
        version=__version__,
        docs_url=None,  # its page loads scripts from outside
        redoc_url=None,
        # Only so that the document says it; the door does the checking.
        dependencies=[Depends(HTTPBearer(auto_error=False))] * line.settings.is_secured,
        exception_handlers=dict.fromkeys(handled, _refuse),
        responses={"default": {"model": Refusal, "description": "Refused; 503 means: send it again"}},
        generate_unique_id_function=lambda route: route.name,
    )
    for module in (inspecting, history, labelling, releases, monitoring):
        module.add_routes(app.router, line)
    return app
