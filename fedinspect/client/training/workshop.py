"""Answers the coordinator's instructions, within what the plant has agreed to."""

import sqlite3
from dataclasses import dataclass

from fedinspect.client.home import Agreement, PlantHome
from fedinspect.client.training.masker import Masker
from fedinspect.client.training.memory import RoundMemory
from fedinspect.client.training.participant import Belongings, Participant
from fedinspect.client.training.records import StoredRecords
from fedinspect.client.training_data import training_data
from fedinspect.datasets.image_cache import IMAGES
from fedinspect.errors import UserError
from fedinspect.federation.messages import Failure, Instruction, Parcel, Reply, Request
from fedinspect.federation.signing import PlantKey
from fedinspect.progress import log
from fedinspect.shared_models.tasks import make_task

_ANSWERS = {
    "keys": "public keys for a sum",
    "shares": "shares of its secrets, encrypted for the other plants",
    "survivors": "its signature under the plants in a sum",
    "unmask": "shares that unmask a sum",
    "ballot": "word that it has scored the candidate",
}


@dataclass(frozen=True)
class _Bench:
    run: int
    agreement: Agreement
    participant: Participant


class Workshop:
    """Keeps each use case's network and data warm. The data is read again for each run."""

    def __init__(self, home: PlantHome) -> None:
        self._home = home
        self._benches: dict[str, _Bench] = {}

    def answer(self, parcel: Parcel) -> Parcel:
        """Never raises. Of a failure, only its kind leaves the plant."""
        usecase = ""
        try:
            request = parcel.request()
            usecase = request.usecase
            reply = self._work(request, parcel)
            self._home.record_sent(usecase, self._described(request, reply), len(reply))
        except UserError as error:
            failure, detail = Failure.DATA, str(error)
        except (OSError, sqlite3.OperationalError) as error:
            failure, detail = Failure.DISK, str(error)
        except Exception as error:
            log.exception("A step failed.")
            failure, detail = Failure.OTHER, repr(error)
        else:
            return reply
        self._benches.pop(usecase, None)
        log.error("%s\nThe coordinator is told only: %s.", detail, failure)
        self._home.note(last_failure=f"{usecase}: {detail}")
        return Parcel.of(Reply(status="failed", failure=failure))

    def _work(self, request: Request, parcel: Parcel) -> Parcel:
        name, agreements = request.usecase, self._home.agreements()
        self._benches = {
            key: bench for key, bench in self._benches.items() if bench.agreement == agreements.get(key)
        }
        agreement = agreements.get(name)
        if agreement and agreement.signed.hash == request.usecase_hash:
            if name not in self._benches or self._benches[name].run != request.run:
                self._benches[name] = _Bench(request.run, agreement, self._participant(name, agreement))
                self._home.note(last_failure=None)
            reply = self._benches[name].participant.answer(parcel)
            if self._home.agreements().get(name) == agreement:  # not withdrawn while it trained
                return reply
        return Parcel.of(Reply(status="failed", failure=Failure.CONSENT))

    def _participant(self, name: str, agreement: Agreement) -> Participant:
        IMAGES.clear()  # images of earlier runs may be gone
        home, usecase, records = self._home, agreement.usecase, StoredRecords(self._home, name)
        masker = Masker(home.name, PlantKey(home.key_file), agreement.min_plants, records)
        belongings = Belongings(
            RoundMemory(home.memory_folder(name)), masker if usecase.masking else None, records
        )
        return Participant(home.name, make_task(usecase), training_data(home, agreement), belongings)

    def _described(self, request: Request, parcel: Parcel) -> str:
        reply = Reply.model_validate_json(parcel.header)
        if reply.status == "behind":
            return "a request for the whole model"
        if reply.failure:
            return f"the message '{reply.failure}'"
        if not isinstance(request, Instruction):
            what = f"the vote '{reply.vote}'" if reply.vote else _ANSWERS[request.kind]
            return f"run {request.run}: {what}"
        step = self._benches[request.usecase].participant.plan[request.position]
        what = (
            f"round {step.round + 1}: the change of the weights, and statistics"
            if reply.receipt
            else f"{step.phase} after round {step.round}: counts"
        )
        return (
            f"run {request.run}, {what}, {f'masked among {request.plants}' if request.roster else 'unmasked'}"
        )
