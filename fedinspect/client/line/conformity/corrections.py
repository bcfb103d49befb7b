"""What a report teaches: examples for the gallery, and labelled views for the detector."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from fedinspect.client.line.conformity.checks import found_picture, view_rows
from fedinspect.client.line.history.labels import Label, add_label
from fedinspect.client.line.history.verdicts import Record
from fedinspect.client.line.home import LineHome
from fedinspect.datasets.images import encode
from fedinspect.errors import UserError
from fedinspect.progress import log
from fedinspect.usecase import name_key

Entry = Mapping[str, Any]


def _is_there(entry: Entry) -> bool:
    return entry["listed"] is not None if entry["fault"] == "none" else entry["fault"] != "missing"


def _true_variant(entry: Entry) -> str | None:
    """A damaged part is no example of anything."""
    variant: str | None = {"none": entry["listed"], "wrong": entry["variant"], "extra": entry["variant"]}.get(
        entry["fault"]
    )
    return variant


def _feed_gallery(home: LineHome, check: Record, entries: Mapping[str, Entry]) -> None:
    examples = []
    for part in check["parts"]:
        variant = _true_variant(entries[part["part"]]) if part["part"] in entries else None
        # A box that was itself in doubt may show something else.
        if variant and part["clear"] and name_key(variant) != name_key(part["found"] or ""):
            picture = found_picture(home, check, part)
            examples += [] if picture is None else [(part["part"], variant, encode(picture, ".png"))]
    with home.database.transaction():
        home.database.run("DELETE FROM examples WHERE check_id = ?", check["id"])
        for example in examples:
            home.database.run(
                "INSERT INTO examples VALUES (NULL, ?, ?, ?, ?, ?)", check["id"], check["station"], *example
            )


def _label_views(home: LineHome, check: Record, entries: Mapping[str, Entry], who: str) -> None:
    """Label the views in which the detector erred. One that lacks a box waits until that is drawn."""
    result = "nok" if any(entry["fault"] != "none" for entry in entries.values()) else "ok"
    absent = {part for part, entry in entries.items() if not _is_there(entry)}
    clear = {part["part"] for part in check["parts"] if part["clear"]}
    overlooked = {part for part, entry in entries.items() if _is_there(entry)} - clear
    shows = {view["name"]: set(view["covers"]) for view in check["views"]}
    for name, row in view_rows(home, check).items():
        found = json.loads(row["findings"])["detections"]
        kept = [{"class": box["class"], "box": box["box"]} for box in found if box["class"] not in absent]
        lacks = shows[name] - absent - {box["class"] for box in kept}
        lacks &= clear | overlooked
        if len(kept) == len(found) and not lacks & overlooked and not row["label"]:
            continue
        note = (
            f"Draw the boxes of: {', '.join(sorted(lacks))}"
            if lacks
            else f"From the report on {check['unit']}"
        )
        label = {"id": row["id"], "result": result, "boxes": None if lacks else kept, "note": note[:2000]}
        if not row["file"] or (
            row["label"] == result and (lacks or json.loads(row["boxes"] or "null") == kept)
        ):
            continue
        try:
            add_label(home, Label.model_validate(label), who, via="report")
        except UserError as error:  # the station has other classes by now
            log.warning("View %s of %s is not trained on: %s", name, check["unit"], error)


def learn_from(home: LineHome, check: Record, entries: Sequence[Entry], who: str) -> None:
    """May be repeated; a later report on the check replaces what an earlier one taught."""
    by_part = {entry["part"]: entry for entry in entries}
    _feed_gallery(home, check, by_part)
    _label_views(home, check, by_part, who)
