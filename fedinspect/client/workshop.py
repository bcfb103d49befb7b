"""Answers the coordinator's instructions, within what the plant has agreed to."""

import sqlite3
from dataclasses import dataclass

from fedinspect.client.home import Agreement, PlantHome
from fedinspect.client.participant import Participant
from fedinspect.client.training_data import training_data
from fedinspect.datasets.image_cache import IMAGES
from fedinspect.errors import UserError
from fedinspect.federation.messages import Failure, Instruction, Parcel, Reply
from fedinspect.progress import log
from fedinspect.shared_models.tasks import make_task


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
            instruction = Instruction.model_validate_json(parcel.header)
            usecase = instruction.usecase
            reply = self._work(instruction, parcel)
            self._home.record_sent(usecase, _described(instruction, reply), len(reply))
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

    def _work(self, instruction: Instruction, parcel: Parcel) -> Parcel:
        name, agreements = instruction.usecase, self._home.agreements()
        self._benches = {
            key: bench for key, bench in self._benches.items() if bench.agreement == agreements.get(key)
        }
        agreement = agreements.get(name)
        if agreement and agreement.signed.hash == instruction.usecase_hash:
            if name not in self._benches or self._benches[name].run != instruction.run:
                IMAGES.clear()  # images of earlier runs may be gone
                usecase = agreement.usecase
                dataset = training_data(self._home, agreement)
                participant = Participant(
                    self._home.name, make_task(usecase), dataset, self._home.memory_folder(name)
                )
                self._benches[name] = _Bench(instruction.run, agreement, participant)
                self._home.note(last_failure=None)
            reply = self._benches[name].participant.answer(parcel)
            if self._home.agreements().get(name) == agreement:  # not withdrawn while it trained
                return reply
        return Parcel.of(Reply(status="failed", failure=Failure.CONSENT))


def _described(instruction: Instruction, parcel: Parcel) -> str:
    reply = Reply.model_validate_json(parcel.header)
    if reply.status == "behind":
        return "a request for the whole model"
    if reply.failure:
        return f"the message '{reply.failure}'"
    if reply.receipt:
        return (
            f"run {instruction.run}, round {instruction.round + 1}: the change of the weights, and statistics"
        )
    return f"run {instruction.run}, {instruction.phase} after round {instruction.round}: counts"
