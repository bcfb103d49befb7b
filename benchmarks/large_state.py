"""A coordinator's and a plant's state after years of use, written in moments."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedinspect.client.home import PlantHome
from fedinspect.federation.documents import CheckIn, Invite
from fedinspect.federation.hours import Hours
from fedinspect.federation.signing import PlantKey, fingerprint
from fedinspect.server import enrolment, registry, usecases
from fedinspect.server.audit import _link
from fedinspect.server.catalog import customers, publishing
from fedinspect.server.home import CoordinatorHome
from fedinspect.server.presence import Presence
from fedinspect.server.training.checkpoint import Progress
from fedinspect.shared_models.release import WEIGHTS, Release
from fedinspect.shared_models.tasks import parse_usecase
from tests.rig.releases import light_release

WIDE = "wide"
"""The use case with many classes. Its last release has large weights."""
_IN_A_ROUND = 50


@dataclass(frozen=True)
class Size:
    plants: int
    usecases: int
    runs: int
    """Each leaves a release, and every third is published."""
    audit_entries: int
    classes: int
    megabytes: int
    messages_sent: int

    @property
    def names(self) -> list[str]:
        return [f"plant-{number:03}" for number in range(self.plants)]


SIZES = {"small": Size(3, 1, 3, 400, 6, 19, 1000), "large": Size(500, 20, 600, 100_000, 200, 200, 1_000_000)}


def fill_coordinator(home: CoordinatorHome, size: Size, scratch: Path) -> None:
    classes = {f"part-{number}": 6 for number in range(1, size.usecases)} | {WIDE: size.classes}
    settings = {
        name: {"task": "detection", "pretrained": False, "classes": [f"defect {n}" for n in range(count)]}
        for name, count in classes.items()
    }
    with home.database.transaction():
        for name, own in settings.items():
            usecases.add(home, parse_usecase({"id": name, **own}))
        agreed = {name: signed.hash for name, signed in usecases.offered(home).items()}
        said = CheckIn(software="0.1.0", running=True, contributions=agreed, hours=f"{Hours().slots:x}")
        for plant in size.names:
            token, key = Invite.from_text(enrolment.invite(home, plant)).token, PlantKey().public
            enrolment.enrol(home, token, key)
            Presence(home, 30).check_in(key, said)
            customers.new_token(home, plant)
        _fill_audit(home, size)

    for run in range(1, size.runs + 1):
        name = list(settings)[(run - 1) % size.usecases]
        version, last = registry.next_version(home, name), run == size.runs
        parts = {WEIGHTS: np.random.default_rng(0).bytes(size.megabytes * 10**6)} if last else {}
        made = Release.open(light_release(scratch, name, version, parts=parts, **settings[name]))
        files = {part: made.part(part) for part in made.manifest.parts}
        release = registry.write_candidate(home, made.manifest, files, signed=True)
        _enter_run(home, run, release, size)
        if run % 3 == 1:
            publishing.publish(home, name)


def _fill_audit(home: CoordinatorHome, size: Size) -> None:
    """As `record` would, but with only the end signed."""
    count, link = home.audit.verify()
    details = json.dumps({"run": 1, "phase": "train", "plants": size.names[:_IN_A_ROUND], "left_out": {}})
    for number in range(count + 1, size.audit_entries + 1):
        entry = (number, "2026-01-02T03:04:05+00:00", "round", details)
        home.database.run("INSERT INTO audit VALUES (?, ?, ?, ?, ?)", *entry, link := _link(link, *entry))
    home.database.set(audit_signature=home.signer.sign("audit", link.encode()))


def _enter_run(home: CoordinatorHome, run: int, release: Release, size: Size) -> None:
    progress = Progress(
        seed=run,
        origin=release.manifest.origin,
        rounds=100,
        counted=dict.fromkeys(size.names, "0" * 16),
        losses=[(done, 5 / done**0.3) for done in range(1, 101)],
        scores=[(done, done, 0.72 - 3 / done) for done in range(10, 101, 10)],
        metrics=release.manifest.metrics,
    )
    votes = dict.fromkeys(size.names, "for") | {size.names[0]: "doubt"}
    with home.database.transaction():
        home.database.run(
            """INSERT INTO runs (id, usecase, started, state, rounds, quorum, deadline, progress, note, votes)
               VALUES (?, ?, ?, 'released', 100, 3, 3600, ?, ?, ?)""",
            *(run, release.manifest.usecase["id"], time.time(), progress.model_dump_json()),
            *(f"Released {release.name}.", json.dumps(votes)),
        )
        registry.enter(home, release, run, None)


def fill_plant(home: PlantHome, size: Size, usecase: str) -> None:
    what = "run 1, round 1: the change of the weights, and statistics, masked among 50"
    with home.database.transaction():
        for name in size.names:
            home.database.run("INSERT INTO peers VALUES (?, ?, 0, NULL)", name, fingerprint(name))
        for number in range(size.messages_sent):
            home.database.run("INSERT INTO sent VALUES (?, ?, ?, ?)", time.time(), usecase, what, 10**6)
            if number % 10 == 0:
                row = (usecase, f"step {number}", " ".join(size.names[:_IN_A_ROUND]))
                home.database.run("INSERT INTO unmasked VALUES (?, ?, ?)", *row)
