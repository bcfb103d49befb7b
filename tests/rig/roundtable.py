"""A federation in one process, whose messages can be watched, changed or lost."""

import json
from dataclasses import dataclass

from fedinspect.client.home import PlantHome
from fedinspect.client.training.masker import Masker
from fedinspect.client.training.memory import RoundMemory
from fedinspect.client.training.participant import Belongings, Participant
from fedinspect.client.training.records import Records, StoredRecords
from fedinspect.errors import UserError
from fedinspect.federation.flower.envelopes import client_app, empty_context
from fedinspect.federation.flower.local_grid import LocalGrid
from fedinspect.federation.messages import Failure, Parcel, Reply
from fedinspect.federation.signing import PlantKey
from fedinspect.files import write_file
from fedinspect.server.training.checkpoint import Checkpoint
from fedinspect.server.training.exchange import Oversight
from fedinspect.server.training.gate import collect_votes
from fedinspect.server.training.rounds import RoundLoop, aggregator_for
from fedinspect.shared_models.tasks import make_task, read_data
from tests.rig.stand_in import PLANT_FILE

USECASE_HASH = "0" * 64
SILENCE = Parcel.of(Reply(status="failed", failure=Failure.OTHER))


@dataclass
class Heard:
    plant: str
    request: object
    reply: Reply
    arrays: dict


class Roundtable(Oversight):
    """`wire(plant, parcel, answer)` stands between the round loop and each plant."""

    def __init__(self, folder, task, datasets, *, quorum=2, minimums=None, stored=False):
        self.folder, self.task, self.datasets, self.quorum = folder, task, datasets, quorum
        self.minimums, self.stored = dict.fromkeys(datasets, 3) | (minimums or {}), stored
        self.present, self.heard, self.done, self.failed, self.skipped = list(datasets), [], [], [], []
        self.wire = lambda plant, parcel, answer: answer(parcel)
        self.keys, self.participants = {name: PlantKey() for name in datasets}, {}
        self.nodes = {name: node for node, name in enumerate(datasets, start=2)}
        self.grid = LocalGrid({node: client_app(self._line_to(name)) for name, node in self.nodes.items()})
        self.restart(*datasets)

    @classmethod
    def of_stand_ins(cls, folder, usecase, names, **options):
        """Each plant pulls toward a target of its own."""
        for place, name in enumerate(names):
            write_file(folder / name / PLANT_FILE, json.dumps({"target": 1 + place / 100}).encode())
        datasets = {name: read_data(usecase, folder / name) for name in names}
        return cls(folder, make_task(usecase), datasets, **options)

    def home(self, name):
        home = PlantHome.open(self.folder / name, create=True)
        home.database.set(plant=name)
        return home

    def restart(self, *names):
        for name in names:
            records = StoredRecords(self.home(name), "toy") if self.stored else Records()
            masker = Masker(name, self.keys[name], self.minimums[name], records)
            memory = RoundMemory(self.folder / name / "memory")
            belongings = Belongings(memory, masker if self.task.usecase.masking else None, records)
            self.participants[name] = Participant(name, self.task, self.datasets[name], belongings)

    def _line_to(self, plant):
        def relay(parcel):
            answer = self.wire(plant, parcel, self.participants[plant].answer)
            reply = Reply.model_validate_json(answer.header)
            self.hear(Heard(plant, parcel.request(), reply, answer.arrays()))
            return answer

        return relay

    def hear(self, heard):
        self.heard.append(heard)

    def loop(self, state=None):
        """Return a new coordinator, at the last checkpoint unless it is given a state."""
        file = self.folder / "checkpoint"
        if state or not file.exists():
            (state or Checkpoint.at_start(0, *self.task.start(0))).save(file)
        aggregator = aggregator_for(masked=self.task.usecase.masking)
        return RoundLoop(self.task, USECASE_HASH, Checkpoint.load(file), file, self, aggregator)

    def run(self, state=None):
        loop = self.loop(state)
        loop.server_app()(self.grid, empty_context(1, 0))
        return loop.state

    def votes(self, current, published=None):
        return collect_votes(self.loop(), self.grid, current, published)[0]

    def plants(self, only=()):
        if not {*only} <= {*self.present}:
            raise UserError(f"Only {', '.join(only)} may repeat the step.")
        return {name: self.nodes[name] for name in only or self.present}

    def given_up(self, step, silent, seconds):
        return {}

    def step_failed(self, step, failures):
        self.failed.append(dict(failures))
        if len(self.failed) >= 3:
            raise UserError(str(failures))

    def step_done(self, step, progress, counted, failures):
        self.done.append((step, "".join(sorted(counted)), dict(failures)))

    def step_skipped(self, step, progress):
        self.skipped.append(step)
