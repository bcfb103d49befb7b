"""Judges rows of production parameters with a process release."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from fedinspect.datasets.images import Picture
from fedinspect.datasets.labelled import Dataset
from fedinspect.errors import UserError
from fedinspect.shared_models.grading import chance_of, graded_figures
from fedinspect.shared_models.inspection import Evaluation, Inspection, Inspector, Row, Verdict
from fedinspect.shared_models.process import novelty
from fedinspect.shared_models.process.encoding import Encoding, stacked
from fedinspect.shared_models.process.network import UNSURE, logits_of, pushes
from fedinspect.shared_models.process.settings import ProcessUseCase
from fedinspect.shared_models.process.task import STATISTICS
from fedinspect.shared_models.process.values import Values, values_of_row
from fedinspect.shared_models.release import WEIGHTS, Release

if TYPE_CHECKING:
    from fedinspect.datasets.tables.table import Table

_ROWS_AT_ONCE = 4096


class ProcessInspector(Inspector):
    takes = "row"
    usecase: ProcessUseCase

    def __init__(self, release: Release, *, bulk: bool = False) -> None:
        super().__init__(release, bulk=bulk)
        self.parameters, self._encoding = self.usecase.features, Encoding(self.usecase.features)
        self._weights, self._facts = (
            safetensors.numpy.load(release.part(part)) for part in (WEIGHTS, STATISTICS)
        )

    def inspect(
        self, part: Picture | Path | bytes | Row, *, min_confidence: float | None = None
    ) -> Inspection:
        """Judge a row, or one as a JSON object in bytes or a file."""
        try:
            content = part.read_bytes() if isinstance(part, Path) else part
            row = json.loads(content) if isinstance(content, bytes) else content
        except (OSError, ValueError, RecursionError):
            row = None
        if not isinstance(row, Mapping):
            return self.failure("this release judges parameters; send them as one JSON object")
        try:
            return next(self._judge_values(values_of_row(self.parameters, row)[None]))
        except UserError as error:
            return self.failure(str(error))

    def rows_of(self, table: "Table") -> list[dict[str, object]]:
        from fedinspect.shared_models.process.rows import find_columns

        own = dict(zip(find_columns(table, self.parameters, {}), self.parameters, strict=True))
        columns: dict[str, list[Any]] = {}
        for heading in table.columns:
            name, cells = own.get(heading, heading), table.texts(heading)
            if heading in own and self.parameters[name] == "number":
                read = zip(table.numbers(heading).tolist(), cells, strict=True)
                columns[name] = [cell if math.isinf(v) else None if math.isnan(v) else v for v, cell in read]
            else:
                columns[name] = cells
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def inspect_table(self, table: "Table", renames: Mapping[str, str] | None = None) -> Iterator[Inspection]:
        from fedinspect.shared_models.process.rows import renames_for, values_in

        values, faults = values_in(table, self.parameters, renames_for(table.source, renames or {}))
        for row, found in enumerate(self._judge_values(np.where(np.isinf(values), np.nan, values))):
            yield self.failure(faults[row]) if row in faults else found

    def _judge_values(self, all_values: Values) -> Iterator[Inspection]:
        encoding, facts = self._encoding, self._facts
        for start in range(0, len(all_values), _ROWS_AT_ONCE):
            values = all_values[start : start + _ROWS_AT_ONCE]
            scaled = encoding.scaled(values, facts)
            inputs = encoding.inputs(values, scaled)
            scores = chance_of(logits_of(self._weights, inputs))
            far, offsets = novelty.distances(scaled, facts)
            far /= facts["limits"]
            unheard = encoding.unheard_of(values, facts)
            causes = (pushes(self._weights, inputs) if scores.max() >= UNSURE[0] else inputs).argmax(axis=1)
            each = zip(
                scores.tolist(),
                far.max(axis=1).tolist(),
                unheard.sum(axis=1).tolist(),
                (~np.isnan(values)).sum(axis=1).tolist(),
                strict=True,
            )
            for row, (score, distance, is_unheard, filled) in enumerate(each):
                if not filled or math.isnan(score):
                    yield self.failure("no parameter has a value")
                    continue
                reasons, novel = [], bool(is_unheard or distance > 1)
                if score >= UNSURE[0]:
                    cause = self._cause(causes[row], inputs[row, causes[row]])
                    reasons.append(cause if score >= UNSURE[1] else f"near the threshold: {cause}")
                if is_unheard:
                    at = unheard[row].argmax()
                    what = (
                        "is missing" if np.isnan(values[row, at]) else "has a value that no plant trained on"
                    )
                    reasons.append(f"new: {encoding.names[at]} {what}")
                elif novel:
                    at = np.abs(offsets[row]).argmax()
                    reasons.append(f"a new combination: {self._cause(at, offsets[row, at])} for the others")
                verdict = Verdict.NOK if score >= UNSURE[1] else Verdict.UNSURE if reasons else Verdict.OK
                findings = {"novel": novel, "novelty": round(distance, 2)}
                features = inputs[row, : encoding.described]
                yield Inspection(verdict, round(score, 6), "; ".join(reasons), findings, (), features, novel)

    def _cause(self, at: int, value: float) -> str:
        encoding = self._encoding
        name = encoding.names[encoding.owners[at]]
        if at < len(encoding.numeric):
            return f"{name} is {'high' if value > 0 else 'low'}"
        return f"its {name}" if at < encoding.described else f"{name} is missing"

    def failure(self, reason: str) -> Inspection:
        return replace(super().failure(reason), findings={"novel": False, "novelty": None})

    def evaluate(self, dataset: Dataset[Any]) -> Evaluation:
        values, defective = stacked(dataset, len(self.parameters))
        good, bad = (list(self._judge_values(values[defective == side])) for side in (False, True))
        new = sum(found.novel for found in good + bad) / len(values) if len(values) else None
        return Evaluation(graded_figures(good, bad) | {"novel": new}, {})


INSPECTOR = ProcessInspector
