"""A stored picture, drawn for people."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fedinspect.client.line.history.pictures import heatmaps_of, picture_of
from fedinspect.client.line.home import LineHome, NotFoundError
from fedinspect.datasets.drawing import resized
from fedinspect.datasets.images import decode, encode
from fedinspect.shared_models.inspection import Inspection, Inspector, Verdict


def view_of(
    home: LineHome, row: Mapping[str, Any], view: str, side: int, inspector: Inspector | None
) -> bytes:
    """The marks are the stored findings; the station's inspector only draws them."""
    if (content := picture_of(home, row)) is None:
        raise NotFoundError(f"The picture of verdict {row['id']} is not kept.")
    if view == "original":
        return content
    whole = decode(content, enough=(side, side))
    picture = resized(inspector.picture(whole) if inspector else whole, (side, side))
    if view == "marked" and inspector and inspector.usecase.id == row["usecase"] and row["score"] is not None:
        found = Inspection(
            Verdict(row["verdict"]),
            row["score"],
            row["reason"],
            json.loads(row["findings"]),
            heatmaps_of(home, row),
        )
        with suppress(ValueError, KeyError):  # findings of a kind that this release no longer has
            return encode(inspector.draw(picture, found))
    return encode(picture.pixels)
