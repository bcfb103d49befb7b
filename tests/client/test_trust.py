"""What a plant refuses, whatever the coordinator or a proxy sends."""

import json

import pytest

from fedinspect.client import membership
from fedinspect.client.connection import Connection
from fedinspect.client.releases import current_release, follow
from fedinspect.client.training.workshop import Workshop
from fedinspect.errors import UserError
from fedinspect.federation.documents import Signed
from fedinspect.federation.messages import Failure, Instruction, Parcel, Reply
from fedinspect.federation.signing import Signer
from fedinspect.server import registry, usecases
from fedinspect.shared_models.publishing import History, assemble_release
from fedinspect.shared_models.release import Metrics
from fedinspect.shared_models.tasks import make_task
from tests.rig.federation import stand_in


def publish(home, name):
    task, version = make_task(stand_in(name)), registry.next_version(home, name)
    model, origin = task.start(version)
    manifest, parts = assemble_release(task, model, History(origin, 1, 2, Metrics(score=1), version))
    registry.enter(home, registry.write_candidate(home, manifest, parts, signed=True), 1, None)
    return registry.pointers(home)[name]


@pytest.fixture(scope="module")
def plant(idle):
    return idle.join("plant")


def downloader(plant, tampered=None):
    connection = Connection.of(plant)

    def download(path, most_bytes):
        content = connection.request(path, most_bytes=most_bytes)
        return bytes([content[0] ^ 1]) + content[1:] if tampered and path.endswith(tampered) else content

    return download


@pytest.mark.parametrize("file", ["weights.safetensors", "manifest.json", "manifest.sig"])
def test_tampered_release_is_refused_and_the_last_one_stays(idle, plant, file):
    name = file.replace(".", "-")
    good = follow(plant, name, publish(idle.home, name), downloader(plant))
    with pytest.raises(UserError, match="Refused"):
        follow(plant, name, publish(idle.home, name), downloader(plant, file))
    assert current_release(plant, name) == good
    assert list(good.folder.parent.iterdir()) == [good.folder]


def test_fetched_release_is_the_coordinators_with_its_signature_and_key(idle, plant):
    fetched = follow(plant, "whole", publish(idle.home, "whole"), downloader(plant)).folder
    original = registry.current(idle.home, "whole").folder
    ours, theirs = ({f.name: f.read_bytes() for f in folder.iterdir()} for folder in (fetched, original))
    assert "manifest.key" in ours
    assert ours == theirs


def test_replayed_foreign_or_misdirected_pointer_is_refused(idle, plant, tmp_path):
    older, _, newest = (publish(idle.home, "replay") for _ in range(3))
    follow(plant, "replay", newest, downloader(plant))
    raised = older.text.replace('"sequence":1', '"sequence":9')
    attempts = {
        "older release": older,
        "not signed with the key": Signed(
            text=raised, signature=Signer.create(tmp_path / "key").sign("pointer", raised.encode())
        ),
        "Refused a pointer": Signed(text=raised, signature=idle.home.signer.sign("usecase", raised.encode())),
        "offered for": publish(idle.home, "other"),
    }
    for message, pointer in attempts.items():
        with pytest.raises(UserError, match=message):
            follow(plant, "replay", pointer, downloader(plant))
    assert current_release(plant, "replay").manifest.version == 3


@pytest.mark.parametrize(
    ("change", "signed", "message"),
    [
        ({"network": "https://example.invalid/model.pt"}, True, "choose one of"),
        ({"data": "/etc"}, True, "no such setting"),
        ({"task": "subprocess"}, True, "task must be one of"),
        ({"id": "../other"}, True, "another use case"),
        ({}, False, "not signed"),
    ],
)
def test_use_case_that_names_code_or_a_path_or_is_unsigned_is_refused(
    idle, plant, tiny, cabins, change, signed, message
):
    text = json.dumps(tiny.document() | change)
    signature = idle.home.signer.sign("usecase", text.encode() if signed else b"")
    idle.home.database.run("INSERT OR REPLACE INTO usecases VALUES ('cabins', ?, ?)", text, signature)
    with pytest.raises(UserError, match=message):
        membership.contribute(plant, "cabins", cabins / "test")
    assert "cabins" not in plant.agreements()


def test_data_that_does_not_fit_is_not_contributed(idle, plant, tiny, cabins):
    usecases.add(idle.home, tiny.model_copy(update={"id": "steel", "classes": {"scratch": "defect"}}))
    with pytest.raises(UserError, match=r"generated-\d+\.txt.*no class 'cabin_"):
        membership.contribute(plant, "steel", cabins / "test")
    assert "steel" not in plant.agreements()


def test_plant_trains_only_the_exact_use_case_that_it_agreed_to(idle, plant):
    usecases.add(idle.home, stand_in("agreed"))
    membership.contribute(plant, "agreed", idle.behave("plant"))
    agreed = plant.agreement("agreed").signed.hash

    def answer(usecase, digest):
        instruction = Instruction(
            usecase=usecase,
            usecase_hash=digest,
            run=1,
            seed=0,
            token="0" * 16,
            position=0,
            plants=2,
            model=digest,
            counted=[],
        )
        return Reply.model_validate_json(Workshop(plant).answer(Parcel.of(instruction)).header)

    assert answer("agreed", agreed).status == "behind"
    assert answer("agreed", "0" * 64).failure == answer("other", agreed).failure == Failure.CONSENT
