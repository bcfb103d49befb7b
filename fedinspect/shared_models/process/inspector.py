"""Judges rows of production parameters with a process release."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from fedinspect.datasets.images import Picture
from fedinspect.datasets.labelled import Dataset
from fedinspect.errors import UserError
from fedinspect.shared_models.grading import UNSURE, Judged, chance_of, graded_figures
from fedinspect.shared_models.inspection import Evaluation, Inspection, Inspector, Row, Verdict
from fedinspect.shared_models.process import novelty
from fedinspect.shared_models.process.encoding import Encoding, stacked
from fedinspect.shared_models.process.network import Inputs, logits_of, pushes
from fedinspect.shared_models.process.settings import ProcessUseCase
from fedinspect.shared_models.process.task import STATISTICS
from fedinspect.shared_models.process.values import Values, values_of_row
from fedinspect.shared_models.release import WEIGHTS, Release

if TYPE_CHECKING:
    from fedinspect.datasets.tables.table import Table

_ROWS_AT_ONCE = 4096
_VERDICTS = (Verdict.OK, Verdict.UNSURE, Verdict.NOK, Verdict.ERROR)


@dataclass(frozen=True)
class _Assessment:
    """Of some rows at once."""

    values: Values
    inputs: Inputs
    scores: Values
    distances: Values
    """As a share of their limit."""
    offsets: Values
    unheard: NDArray[np.bool_]
    novel: NDArray[np.bool_]
    verdicts: NDArray[np.int64]
    """Places in `_VERDICTS`."""


class ProcessInspector(Inspector):
    takes = "row"
    usecase: ProcessUseCase
    no_findings: ClassVar = {"novel": False, "novelty": None}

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
        values[list(faults)] = np.nan
        for row, found in enumerate(self._judge_values(values)):
            yield self.failure(faults[row]) if row in faults else found

    def _assess(self, all_values: Values) -> Iterator[_Assessment]:
        encoding, facts = self._encoding, self._facts
        for start in range(0, len(all_values), _ROWS_AT_ONCE):
            values = np.ascontiguousarray(all_values[start : start + _ROWS_AT_ONCE])
            scaled = encoding.scaled(values, facts)
            inputs = encoding.inputs(values, scaled)
            scores = chance_of(logits_of(self._weights, inputs))
            far, offsets = novelty.distances(scaled, facts)
            distances, unheard = (far / facts["limits"]).max(axis=1), encoding.unheard_of(values, facts)
            failed = np.isnan(values).all(axis=1) | np.isnan(scores)
            novel = (unheard.any(axis=1) | (distances > 1)) & ~failed
            verdicts = np.where(failed, 3, np.where(scores >= UNSURE[1], 2, novel | (scores >= UNSURE[0])))
            yield _Assessment(values, inputs, scores.round(6), distances, offsets, unheard, novel, verdicts)

    def _judge_values(self, values: Values) -> Iterator[Inspection]:
        for rows in self._assess(values):
            causes = pushes(self._weights, rows.inputs).argmax(axis=1) if rows.verdicts.any() else None
            columns = (rows.verdicts, rows.scores, rows.distances.round(2), rows.novel)
            described = rows.inputs[:, : self._encoding.described]
            each = zip(*(column.tolist() for column in columns), described, strict=True)
            for row, (place, score, distance, novel, features) in enumerate(each):
                if (verdict := _VERDICTS[place]) is Verdict.ERROR:
                    yield self.failure("no parameter has a value")
                    continue
                reason = self._reason(rows, row, causes[row]) if place and causes is not None else ""
                findings = {"novel": novel, "novelty": distance}
                yield Inspection(verdict, score, reason, findings, (), features, novel)

    def _reason(self, rows: _Assessment, row: int, strongest: int) -> str:
        reasons = []
        if rows.scores[row] >= UNSURE[0]:
            cause = self._cause(strongest, rows.inputs[row, strongest])
            reasons.append(cause if rows.scores[row] >= UNSURE[1] else f"near the threshold: {cause}")
        if rows.novel[row] and rows.unheard[row].any():
            at = rows.unheard[row].argmax()
            what = "is missing" if np.isnan(rows.values[row, at]) else "has a value that no plant trained on"
            reasons.append(f"new: {self._encoding.names[at]} {what}")
        elif rows.novel[row]:
            at = np.abs(rows.offsets[row]).argmax()
            reasons.append(f"a new combination: {self._cause(int(at), rows.offsets[row, at])} for the others")
        return "; ".join(reasons)

    def _cause(self, at: int, value: float) -> str:
        encoding = self._encoding
        name = encoding.names[encoding.owners[at]]
        if at < len(encoding.numeric):
            return f"{name} is {'high' if value > 0 else 'low'}"
        return f"its {name}" if at < encoding.described else f"{name} is missing"

    def evaluate(self, dataset: Dataset[Any]) -> Evaluation:
        values, defective = stacked(dataset, len(self.parameters))
        lots = [(rows.scores, rows.verdicts, rows.novel) for rows in self._assess(values)]
        scores, places, novel = (
            map(np.concatenate, zip(*lots, strict=True)) if lots else np.empty((3, 0), int)
        )
        verdicts = np.array([verdict.value for verdict in _VERDICTS])[places]
        scores = np.where(verdicts == Verdict.ERROR.value, np.inf, scores)
        sides = (Judged(scores[side], verdicts[side]) for side in (~defective, defective))
        return Evaluation(graded_figures(*sides) | {"novel": float(novel.mean()) if lots else None}, {})


INSPECTOR = ProcessInspector
