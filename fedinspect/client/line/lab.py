"""A station's sampler, kept in step with the stored verdicts and labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fedinspect.client.line.history.pictures import input_of
from fedinspect.client.line.home import LineHome
from fedinspect.client.sampling import Choice, EscapeRate, LabResult, Policy, Sampler, Why, escape_rate
from fedinspect.shared_models.inspection import Inspection, Inspector, Verdict

_DEFECTIVE = {"ok": False, "nok": True}


class Lab:
    """Made anew for each release, whose scores and features are its own. The budget carries over."""

    def __init__(self, home: LineHome, station: str, policy: Policy, inspector: Inspector) -> None:
        self._home, self._station, self._release = home, station, inspector.release.name
        self.sampler = Sampler(policy, proven=inspector.proven)
        self._inspector, self._began_after = inspector, self._newest_label()
        self._recalled = self._heard = 0

    def _inspection(self, row: Mapping[str, Any]) -> Inspection:
        if row["release"] != self._release or row["features"] is None:
            return Inspection(Verdict(row["verdict"]), None)
        return Inspection(
            Verdict(row["verdict"]), row["score"], features=np.frombuffer(row["features"], np.float32)
        )

    def recall(self) -> None:
        """Take in the parts that were decided without this sampler, since the last call."""
        rows = self._home.database.rows(
            "SELECT id, release, verdict, score, lab, features FROM verdicts WHERE station = ? AND id > ? "
            "ORDER BY id DESC LIMIT ?",
            *(self._station, self._recalled, Sampler.MEMORY),
        )[::-1]
        self._recalled = rows[-1]["id"] if rows else self._recalled
        self.sampler.recall([(self._inspection(row), row["lab"] and Why(row["lab"])) for row in rows])

    def decide(self, inspection: Inspection) -> Choice:
        return self.sampler.decide(inspection)

    def _newest_label(self) -> int:
        return int(self._home.database.run("SELECT coalesce(max(id), 0) FROM labels").fetchone()[0])

    def _judged_again(self, row: Mapping[str, Any]) -> Inspection:
        content = input_of(self._home, row)
        return self._inspection(row) if content is None else self._inspector.inspect(content)

    def learn(self) -> None:
        """Take in the labels that any process has stored since the last call.

        A part of an earlier release counts only if its label came after this one, which cannot have
        been trained on it.
        """
        if (newest := self._newest_label()) == self._heard:
            return
        rows = self._home.database.rows(
            "SELECT * FROM verdicts WHERE id IN (SELECT verdict FROM labels WHERE id > ?) AND +station = ? "
            "AND (release = ? OR id IN (SELECT verdict FROM labels WHERE id > ?)) "
            "AND features IS NOT NULL ORDER BY id DESC LIMIT ?",
            *(self._heard, self._station, self._release, self._began_after, Sampler.MEMORY),
        )
        judged = (
            (row, self._inspection(row) if row["release"] == self._release else self._judged_again(row))
            for row in rows[::-1]
        )
        if results := [
            LabResult(row["id"], found, _DEFECTIVE.get(row["label"]))
            for row, found in judged
            if found.score is not None
        ]:
            self.sampler.learn(results)
        self._heard = newest


def escapes_at(home: LineHome, station: str) -> EscapeRate | None:
    """Estimate the share of defects among the parts that the station passed, from those drawn at random."""
    drawn = home.database.run(
        "SELECT chance, label = 'nok' FROM verdicts INDEXED BY verdicts_drawn WHERE lab = 'random' "
        "AND verdict = 'ok' AND label != 'void' AND station = ? ORDER BY id DESC LIMIT 1000",
        station,
    )
    return escape_rate([(chance, bool(defective)) for chance, defective in drawn])
