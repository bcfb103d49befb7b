"""Whether a customer's data has the form and the classes of a use case."""

import json
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path

from fedinspect.aas.offers import Offer
from fedinspect.aas.other_models import OtherModel
from fedinspect.datasets.labelled import Dataset
from fedinspect.datasets.labels.boxed import read_dataset
from fedinspect.errors import UserError, listing
from fedinspect.shared_models.tasks import parse_usecase, read_data
from fedinspect.usecase import name_key


@dataclass(frozen=True)
class Fit:
    fits: bool
    reason: str


def _few(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


class Fitting:
    """Reads the data once for each way of reading it, however many offers there are."""

    def __init__(self, data: Path, renames: Mapping[str, str]) -> None:
        self._data, self._renames = data, renames
        self._readings: dict[Hashable, Dataset | UserError] = {}

    def fit(self, offer: Offer | OtherModel) -> Fit:
        if isinstance(offer, OtherModel):
            return Fit(False, "It is not a fedinspect release, so it cannot be installed.")
        try:
            return self._of_boxes(offer) if offer.task == "detection" else self._of_parts(offer)
        except UserError as error:
            return Fit(False, "; ".join(map(str.strip, str(error).splitlines())).replace(":;", ":"))

    def _once(self, way: Hashable, read: Callable[[], Dataset]) -> Dataset:
        if way not in self._readings:
            try:
                self._readings[way] = read()
            except UserError as error:
                self._readings[way] = error
        if isinstance(reading := self._readings[way], UserError):
            raise UserError(str(reading))
        if reading.problems:
            raise UserError(listing(reading.problems, 2))
        return reading

    def _boxes(self) -> Dataset:
        return self._once("boxes", lambda: read_dataset(self._data, None, self._renames))

    def _of_boxes(self, offer: Offer) -> Fit:
        dataset = self._boxes()
        if not dataset.classes:
            return Fit(False, "Your data has no labelled boxes.")
        known, ours = ({name_key(name): name for name in names} for names in (offer.classes, dataset.classes))
        if unknown := [name for key, name in ours.items() if key not in known]:
            return Fit(
                False, f"It does not know your classes {_few(unknown)}; --map renames or ignores them."
            )
        others = [name for key, name in known.items() if key not in ours]
        reason = f"It knows the classes of your {len(dataset.examples)} images"
        return Fit(True, f"{reason}, and also {_few(others)}." if others else f"{reason}.")

    def _of_parts(self, offer: Offer) -> Fit:
        try:
            settings = dict(json.loads(offer.settings))
        except (ValueError, TypeError, RecursionError):
            return Fit(False, "The offer's use case is damaged.")
        usecase = parse_usecase(settings, "Its use case")
        if offer.task == "anomaly" and self._has_boxes():
            return Fit(False, "It learns from good parts, and your images are labelled with boxes.")
        way = (offer.task, json.dumps([settings.get(key) for key in ("features", "result", "results")]))
        dataset = self._once(way, lambda: read_data(usecase, self._data, self._renames))
        if not dataset.examples:
            return Fit(False, "Your data has no parts labelled ok or nok, by folders or in a table.")
        reason = f"Your {len(dataset.examples)} {dataset.noun} have the form that it takes"
        return Fit(True, f"{reason}; whether the parts are alike, 'fedinspect evaluate' tells.")

    def _has_boxes(self) -> bool:
        """With no folder of good parts, the anomaly task would take every image for good."""
        try:
            return bool(self._boxes().classes)
        except UserError:
            return False
