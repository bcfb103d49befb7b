"""Checks the views of one unit with a detector and a gallery. Stores nothing."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from fedinspect.client.line.conformity.barcodes import identify, read_codes
from fedinspect.client.line.conformity.comparison import FAULTS, Finding, Sighting, compare, verdict_of
from fedinspect.client.line.conformity.gallery import Example, Gallery, examples_in
from fedinspect.client.line.conformity.parts_lists import PartsList, parts_lists
from fedinspect.client.line.conformity.sides import side_of, twins
from fedinspect.client.line.settings import MAX_VIEWS, Conformity
from fedinspect.datasets.crops import crop
from fedinspect.datasets.images import BrokenImageError, Picture, decode, is_blank
from fedinspect.errors import UserError
from fedinspect.shared_models.detection.boxes import SAME_PLACE, strongest_apart
from fedinspect.shared_models.detection.embedder import Embedder
from fedinspect.shared_models.detection.inspector import DetectionInspector
from fedinspect.shared_models.detection.verdict import DOUBT
from fedinspect.shared_models.inspection import Inspector, Verdict
from fedinspect.shared_models.release import GRAPH
from fedinspect.threads import ahead
from fedinspect.usecase import name_key


@dataclass(frozen=True)
class View:
    name: str
    sightings: list[Sighting] = field(default_factory=list)
    codes: list[str] = field(default_factory=list)
    fault: str = ""
    """Why it shows nothing."""
    covers: list[str] = field(default_factory=list)
    """The classes that it would show if they were there."""

    @property
    def detections(self) -> list[dict[str, Any]]:
        return [
            {"class": one.part, "confidence": one.confidence, "box": one.box}
            for one in self.sightings
            if one.clear
        ]


@dataclass(frozen=True)
class Check:
    unit: str
    verdict: Verdict
    reason: str
    parts: list[Finding]
    views: list[View]

    def document(self) -> dict[str, Any]:
        return {
            "unit": self.unit,
            "verdict": self.verdict.value,
            "reason": self.reason,
            **{state: [one.part for one in self.parts if one.state == state] for state in FAULTS},
            "parts": [asdict(one) for one in self.parts],
            "views": [{"name": view.name, "fault": view.fault, "covers": view.covers} for view in self.views],
        }


class Checker:
    """Safe to call from several threads. `learnt` returns the examples that inspectors have added."""

    def __init__(
        self, inspector: Inspector, settings: Conformity, learnt: Callable[[], Iterable[Example]] = tuple
    ) -> None:
        if not isinstance(inspector, DetectionInspector):
            raise UserError(f"Checking conformity needs a detector, which {inspector.release.name} is not.")
        self.inspector, self._settings, self._learnt = inspector, settings, learnt
        self.classes = list(inspector.usecase.classes)
        self._twins = twins(self.classes)
        spelling = {name_key(name): name for name in self.classes}
        if strangers := [
            n for names in settings.views.values() for n in names if name_key(n) not in spelling
        ]:
            raise UserError(f"A view lists '{strangers[0]}', but the classes are: {', '.join(self.classes)}.")
        self.cameras = {
            view: {spelling[name_key(n)] for n in names} for view, names in settings.views.items()
        }
        """The classes that each fixed view shows."""
        self.lists = parts_lists(settings)
        self.gallery = Gallery(Embedder(inspector.release.part(GRAPH)))
        self.refresh()

    def refresh(self) -> None:
        """Take up the gallery as it is now."""
        folder = self._settings.gallery
        self.gallery.update(chain(examples_in(folder) if folder else (), self._learnt()))

    def _sightings(self, view: str, picture: Picture) -> list[Sighting]:
        finder, allowed = self.inspector.finder, self.cameras.get(view, self.classes)
        found = finder.detect(picture, DOUBT * finder.thresholds.min())
        # Where a camera shows both sides, a part of the other side may really be one.
        one_sided = not {"left", "right"} <= set(map(side_of, allowed))
        candidates, ranks = [], []
        for label, confidence, box in zip(
            found.classes, found.confidences, found.boxes.round(1), strict=True
        ):
            name, threshold = self.classes[label], finder.thresholds[label]
            part = name if name in allowed or not one_sided else self._twins.get(name, "")
            if part in allowed and confidence >= DOUBT * threshold:
                clear = bool(confidence >= threshold)
                candidates.append(
                    Sighting(part, view, round(float(confidence), 4), clear, box.tolist(), None)
                )
                # Taken for the other side's, a front wheel is as likely to be the back one.
                ranks.append(2 * clear + (part == name) + confidence)
        sightings: dict[str, Sighting] = {}
        for at in strongest_apart(np.array([one.box for one in candidates]), ranks, SAME_PLACE):
            if (one := candidates[at]).part not in sightings:
                sightings[one.part] = replace(one, match=self.gallery.match(one.part, crop(picture, one.box)))
        return list(sightings.values())

    def _view(self, name: str, content: bytes, *, scan: bool) -> View:
        try:
            picture = self.inspector.picture(decode(content))
            if is_blank(picture.pixels):
                return View(name, fault="the image is blank")
            sightings, codes = self._sightings(name, picture), read_codes(picture.pixels) if scan else []
        except (BrokenImageError, FloatingPointError) as error:
            return View(name, fault=str(error))
        # A free view covers the sides of which it shows a part.
        sides = {side_of(one.part) for one in sightings if one.clear}
        covers = self.cameras.get(name) or [part for part in self.classes if side_of(part) in sides]
        return View(name, sightings, codes, covers=sorted(covers))

    def look(self, pictures: Mapping[str, bytes], *, scan: bool = False) -> list[View]:
        """Take each view's file by its name. Fixed views that are not among them come back with a fault."""
        if len(pictures) > MAX_VIEWS:
            raise UserError(f"A unit has at most {MAX_VIEWS} views.")
        spelling = {name_key(name): name for name in self.cameras}
        named = {spelling.get(name_key(name), name): content for name, content in pictures.items()}
        if self.cameras and (len(named) < len(pictures) or not named.keys() <= self.cameras.keys()):
            raise UserError(f"Name each picture after its view, once: {', '.join(self.cameras)}.")
        self.refresh()
        views = list(ahead(lambda name: self._view(name, named[name], scan=scan), named))
        return views + [View(name, fault="no picture came") for name in self.cameras if name not in named]

    def judge(self, wanted: PartsList, views: list[View]) -> Check:
        sightings = (one for view in views for one in view.sightings)
        covering = Counter(part for view in views for part in view.covers)
        # Of a free view it is not known whether it shows all of its side.
        covered = covering if self.cameras else dict.fromkeys(covering, 1)
        findings = compare(wanted.parts, sightings, self.classes, covered, self.gallery)
        verdict, reason = verdict_of(findings, {view.name: view.fault for view in views if view.fault})
        return Check(wanted.unit, verdict, reason, findings, views)

    def check(self, pictures: Mapping[str, bytes], unit: str = "") -> Check:
        """Without `unit`, its barcode must be in one of the pictures."""
        wanted = identify(self.lists, [unit]) if unit.strip() else None
        views = self.look(pictures, scan=wanted is None)
        return self.judge(wanted or identify(self.lists, (c for view in views for c in view.codes)), views)
