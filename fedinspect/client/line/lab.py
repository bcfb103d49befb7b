"""A station's sampler, kept in step with the stored verdicts and labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fedinspect.client.line.home import LineHome
from fedinspect.client.sampling import Choice, EscapeRate, LabResult, Policy, Sampler, Why, escape_rate
from fedinspect.shared_models.inspection import Inspection, Inspector, Verdict

_REMEMBERED = "id, release, verdict, score, lab, label, features"


class Lab:
    """Made anew for each release, whose scores and features are its own. The budget carries over."""

    def __init__(self, home: LineHome, station: str, policy: Policy, inspector: Inspector) -> None:
        self._home, self._station, self._release = home, station, inspector.release.name
        self.sampler = Sampler(policy, proven=inspector.proven)
        self._heard = 0

    def _inspection(self, row: Mapping[str, Any]) -> Inspection:
        if row["release"] != self._release or row["features"] is None:
            return Inspection(Verdict(row["verdict"]), None)
        return Inspection(
            Verdict(row["verdict"]), row["score"], features=np.frombuffer(row["features"], np.float32)
        )

    def recall(self) -> None:
        """Call once, while no part is being decided."""
        query = f"SELECT {_REMEMBERED} FROM verdicts WHERE station = ? ORDER BY id DESC LIMIT ?"  # noqa: S608
        rows = self._home.database.rows(query, self._station, Sampler.MEMORY)[::-1]
        self.sampler.recall([(self._inspection(row), row["lab"] and Why(row["lab"])) for row in rows])

    def decide(self, inspection: Inspection) -> Choice:
        return self.sampler.decide(inspection)

    def learn(self) -> None:
        """Take in the labels that any process has stored since the last call."""
        database = self._home.database
        newest = database.run("SELECT coalesce(max(id), 0) FROM labels").fetchone()[0]
        if newest == self._heard:
            return
        rows = database.rows(
            f"SELECT {_REMEMBERED} FROM verdicts WHERE id IN (SELECT verdict FROM labels WHERE id > ?) "  # noqa: S608
            "AND +station = ? AND release = ? AND label != 'void' AND features IS NOT NULL "
            "ORDER BY id DESC LIMIT ?",
            *(self._heard, self._station, self._release, Sampler.MEMORY),
        )
        if rows:
            self.sampler.learn(
                [LabResult(row["id"], self._inspection(row), row["label"] == "nok") for row in rows[::-1]]
            )
        self._heard = newest


def escapes_at(home: LineHome, station: str) -> EscapeRate | None:
    """Estimate the share of defects among the parts that the station passed, from those drawn at random."""
    drawn = home.database.run(
        "SELECT chance, label = 'nok' FROM verdicts INDEXED BY verdicts_labelled WHERE label IS NOT NULL "
        "AND label != 'void' AND station = ? AND lab = ? AND verdict = 'ok' ORDER BY id DESC LIMIT 1000",
        *(station, Why.RANDOM),
    )
    return escape_rate([(chance, bool(defective)) for chance, defective in drawn])
