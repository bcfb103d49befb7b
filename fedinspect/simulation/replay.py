"""`sampling replay`: a recorded table under the smart, periodic and random policies."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedinspect.client.sampling import Choice, Policy, Why, playback
from fedinspect.datasets.labels.class_names import IGNORED
from fedinspect.datasets.labels.grades import DEFECTIVE
from fedinspect.datasets.tables.table import read_table
from fedinspect.errors import UserError, listing
from fedinspect.progress import log, tracked
from fedinspect.shared_models.inspection import Inspection, Verdict, open_inspector
from fedinspect.shared_models.process.columns import survey
from fedinspect.shared_models.process.encoding import Encoding
from fedinspect.shared_models.process.rows import find_columns, grades_in, renames_for, values_in
from fedinspect.shared_models.process.values import Values

FEWEST_PARTS = 20
MOST_WARM_UP = 1000


@dataclass(frozen=True)
class Recording:
    """Parts in the order of production, each with its true result."""

    name: str
    defective: NDArray[np.bool_]
    values: Values | None = None
    features: Mapping[str, str] | None = None
    inspections: Sequence[Inspection] | None = None
    """By a release. Without one, the sampler learns from the values alone."""
    proven: bool = False

    def only(self, parts: NDArray[np.intp]) -> "Recording":
        values = None if self.values is None else self.values[parts]
        inspections = self.inspections and [self.inspections[at] for at in parts]
        return Recording(self.name, self.defective[parts], values, self.features, inspections, self.proven)

    def as_seen(self, warm_up: int) -> Sequence[Inspection]:
        """The scaling comes from the warm-up alone."""
        if self.inspections:
            return self.inspections
        assert self.values is not None
        encoding = Encoding(self.features or {})
        scaled = encoding.scaled(self.values, encoding.facts_of(self.values[: max(warm_up, FEWEST_PARTS)]))
        inputs = encoding.inputs(self.values, scaled)
        return [Inspection(Verdict.OK, 0.0, features=row) for row in inputs[:, : encoding.described]]

    @classmethod
    def read(
        cls, file: Path, result_column: str | None, release: Path | None, renames: Mapping[str, str]
    ) -> "Recording":
        table, renames = read_table(file), renames_for(file, renames)
        inspector = open_inspector(release) if release else None
        agreed = inspector.release.manifest.usecase if inspector else {}
        found = survey([table], result_column or agreed.get("result"), agreed.get("results", {}) | renames)
        if found.inferred:
            log.warning("%s", found.inferred)
        grades = grades_in(table, find_columns(table, [found.result], renames)[0], [found.results])
        if inspector:
            judged = list(inspector.inspect_table(table, renames))
            whole = cls(file.name, grades == DEFECTIVE, inspections=judged, proven=inspector.proven)
        else:
            # A measurement that tells the result may be its true cause, so it is kept.
            features = {c.name: c.kind for c in found.columns if c.kind and (c.measured or not c.gives_away)}
            remarks = [
                f"{c.name}: {c.remark}; {'kept' if c.name in features else 'left out'}"
                for c in found.columns
                if c.remark
            ]
            if remarks:
                log.warning("Columns of %s (--map 'NAME=' leaves one out):\n%s", file, listing(remarks))
            if not features:
                raise UserError(f"{file} has no column that can serve as a parameter.")
            values, faults = values_in(table, features, renames)
            if faults:
                cells = [f"row {table.lines[row]}, {fault}" for row, fault in sorted(faults.items())]
                raise UserError(f"{file} needs correcting:\n{listing(cells)}")
            whole = cls(file.name, grades == DEFECTIVE, values, features)
        if unknown := np.count_nonzero(grades == IGNORED):
            log.warning("%d rows have no result, and are left out.", unknown)
        return whole.only(np.flatnonzero(grades != IGNORED))


@dataclass(frozen=True)
class Replay:
    recording: Recording
    policy: Policy
    warm_up: int
    delay: int
    seed: int = 0
    deliveries: int = playback.MOST_DELIVERIES

    @cached_property
    def seen(self) -> Sequence[Inspection]:
        return self.recording.as_seen(self.warm_up)

    @cached_property
    def defective(self) -> list[bool]:
        """After the warm-up, like all that follows."""
        return list(map(bool, self.recording.defective[self.warm_up :]))

    @cached_property
    def choices(self) -> list[Choice]:
        chosen = playback.smart(
            self.seen,
            self.recording.defective.tolist(),
            self.policy,
            warm_up=self.warm_up,
            delay=self.delay,
            proven=self.recording.proven,
            seed=self.seed,
            deliveries=self.deliveries,
        )
        return list(tracked(chosen, "Replaying", len(self.defective), "part"))

    @cached_property
    def sent(self) -> dict[str, list[Why | None]]:
        parts, budget = len(self.defective), self.policy.budget
        return {
            "smart": [choice.why for choice in self.choices],
            "periodic": playback.periodic(parts, budget),
            "random": playback.at_random(parts, budget, self.seed),
        }

    def scrap_before_detection(self, policy: str) -> int:
        return playback.scrap_before_detection(self.sent[policy], self.defective, self.delay)

    def figures(self) -> dict[str, dict[str, Any]]:
        """Return what `--json` prints."""
        return {
            name: {
                "inspected": sum(map(bool, sent)),
                "defects_caught": sum(bad for why, bad in zip(sent, self.defective, strict=True) if why),
                "parts": len(sent),
                "defects": sum(self.defective),
                "scrap_before_detection": self.scrap_before_detection(name),
                "reasons": dict(Counter(why.value for why in sent if why)),
            }
            for name, sent in self.sent.items()
        }


def replay(
    table: Path,
    *,
    result_column: str | None = None,
    budget: float = 0.1,
    delay: int = 10,
    warm_up: int | None = None,
    release: Path | None = None,
    renames: Mapping[str, str] | None = None,
    shuffle: bool = False,
    seed: int = 0,
) -> Replay:
    """Every policy starts with the results of the first `warm_up` parts: by default a fifth, up to 1,000."""
    if not 0 < budget <= 1:
        raise UserError(f"--budget is a share of the parts above 0 and up to 1, such as 0.1; not {budget:g}.")
    recording = Recording.read(table, result_column, release, renames or {})
    parts = len(recording.defective)
    warm_up = min(parts // 5, MOST_WARM_UP) if warm_up is None else warm_up
    if parts < FEWEST_PARTS or not 0 <= warm_up < parts or delay < 0:
        raise UserError(
            f"{table} has {parts} rows with a result. A replay needs {FEWEST_PARTS}, and more than --warm-up."
        )
    if shuffle:
        recording = recording.only(np.random.default_rng(seed).permutation(parts))
    return Replay(recording, Policy(budget=budget), warm_up, delay, seed)
