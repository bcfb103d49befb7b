"""What a plant must not forget: its peers' keys, the sums that it helped unmask, and its votes."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from fedinspect.client import peers
from fedinspect.client.home import PlantHome
from fedinspect.client.training.voting import Finding
from fedinspect.federation.messages import Failure, Vote
from fedinspect.progress import log


class DeclinedError(Exception):
    """The plant will not do as asked. The coordinator learns the failure, and not the message."""

    def __init__(self, failure: Failure, detail: str, summed_with: Sequence[str] = ()) -> None:
        super().__init__(detail)
        self.failure, self.summed_with = failure, list(summed_with)


class Records:
    """In memory, for a simulation, where all plants have one owner."""

    def __init__(self) -> None:
        self._unmasked: dict[str, list[str]] = {}

    def check_peers(self, keys: Mapping[str, str]) -> None:
        """Decline unless these are the identity keys of the named plants."""

    def require_unsummed(self, rounds: Sequence[str], plants: list[str]) -> None:
        """The difference of two sums over other plants would be a plant's own update."""
        for name in rounds:
            if (earlier := self._summed_with(name)) is not None and earlier != plants:
                detail = f"it has helped to unmask {name} for {', '.join(earlier)}"
                raise DeclinedError(Failure.SUMMED, detail, earlier)

    def _summed_with(self, round_: str) -> list[str] | None:
        return self._unmasked.get(round_)

    def unmasking(self, rounds: Sequence[str], plants: list[str]) -> None:
        """Note a sum before any share of it leaves."""
        self._unmasked |= dict.fromkeys(rounds, plants)

    def voted(self, run: int, vote: Vote, findings: Sequence[Finding]) -> None:
        log.info("Voting '%s' on the candidate of run %d. %s", vote, run, " ".join(map(str, findings)))


class StoredRecords(Records):
    """In the plant's database, which has reached the disk when a call returns."""

    def __init__(self, home: PlantHome, usecase: str) -> None:
        self._home, self._usecase = home, usecase

    def check_peers(self, keys: Mapping[str, str]) -> None:
        if refused := peers.pin(self._home, keys):
            detail = f"the key of {', '.join(refused)} awaits approval; see 'fedinspect client peers'"
            raise DeclinedError(Failure.PEER, detail)

    def _summed_with(self, round_: str) -> list[str] | None:
        query = "SELECT plants FROM unmasked WHERE usecase = ? AND round = ?"
        row = self._home.database.row(query, self._usecase, round_)
        return row["plants"].split() if row else None

    def unmasking(self, rounds: Sequence[str], plants: list[str]) -> None:
        with self._home.database.transaction():
            for name in rounds:
                row = (self._usecase, name, " ".join(plants))
                self._home.database.run("INSERT OR IGNORE INTO unmasked VALUES (?, ?, ?)", *row)

    def voted(self, run: int, vote: Vote, findings: Sequence[Finding]) -> None:
        super().voted(run, vote, findings)
        row = (self._usecase, time.time(), run, vote.value, json.dumps(list(map(asdict, findings))))
        self._home.database.run("INSERT OR REPLACE INTO votes VALUES (?, ?, ?, ?, ?)", *row)
