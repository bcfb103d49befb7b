"""Plants that take turns in this process, on one network."""

from fedinspect.client.training.participant import Belongings, Participant
from fedinspect.simulation.engines.plants import Answer, BorrowedCopy, Fleet, NoRecords
from fedinspect.simulation.machine import usual_threads


class Engine:
    name = "in-process"
    at_once = 1
    """How many plants can work at a time."""

    def __init__(self, threads: int | None = None) -> None:
        self._threads = threads

    @property
    def threads(self) -> int:
        return self._threads or usual_threads()

    def answers(self, fleet: Fleet) -> dict[str, Answer]:
        answers: dict[str, Answer] = {}
        for name, memory in fleet.memories().items():
            belongings = Belongings(
                memory, fleet.masker(name), NoRecords(), BorrowedCopy(lambda: fleet.model)
            )
            answers[name] = Participant(name, fleet.task, fleet.data[name], belongings).answer
        return answers
