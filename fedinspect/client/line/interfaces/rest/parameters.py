"""What several routes take from a request."""

from typing import Annotated

from fastapi import Depends, Query, Request

from fedinspect.client.line.history.verdicts import MAX_ID
from fedinspect.client.line.home import acting
from fedinspect.errors import UserError

By = Annotated[str | None, Query(max_length=200, description="Who asks; needed where there are no accounts")]
Limit = Annotated[int, Query(ge=1, le=1000)]
Id = Annotated[int, Query(ge=0, le=MAX_ID)]


def _who(request: Request, by: By = None) -> str | None:
    return acting(by, request.scope["account"]) or None


def _someone(who: Annotated[str | None, Depends(_who)]) -> str:
    if not who:
        raise UserError("Say who you are, with ?by=NAME. The history keeps it.")
    return who


Who = Annotated[str | None, Depends(_who)]
Someone = Annotated[str, Depends(_someone)]
