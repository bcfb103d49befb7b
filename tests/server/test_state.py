import sqlite3
import tarfile

import pytest

from fedinspect.database import Database
from fedinspect.errors import UserError
from fedinspect.files import write_file
from fedinspect.server.home import CoordinatorHome
from fedinspect.server.status import tally

FIRST = ("CREATE TABLE parts (name TEXT)", "INSERT INTO parts VALUES ('kept')")


def test_migrations_keep_the_data_and_apply_whole_or_not_at_all(tmp_path):
    file = tmp_path / "state.sqlite"
    Database(file, [FIRST])
    with pytest.raises(sqlite3.OperationalError):
        Database(file, [FIRST, ("DELETE FROM parts", "not SQL")])
    assert Database(file, [FIRST, ("ALTER TABLE parts ADD size",)]).rows("SELECT * FROM parts") == [
        {"name": "kept", "size": None}
    ]
    with pytest.raises(UserError, match="newer format"):
        Database(file, [FIRST])


def test_votes_of_many_plants_fit_a_line_and_name_the_doubters():
    votes = {f"plant-{number}": "for" if number > 9 else "against" for number in range(500)}
    assert tally(votes) == f"against: {', '.join(list(votes)[:8])} and 2 more; for: 490 plants"


def test_backup_is_an_ordinary_archive_and_a_damaged_one_restores_nothing(tmp_path):
    home, file = CoordinatorHome.open(tmp_path / "old", create=True), tmp_path / "backup.tgz"
    home.audit.record("invited", plant="a")
    write_file(home.checkpoint_file(1), weights := bytes(range(256)) * 4001)
    home.backup(file)
    with tarfile.open(file) as archive:
        assert archive.extractfile("coordinator/checkpoints/1.safetensors").read() == weights
    restored = CoordinatorHome.restore(file, tmp_path / "new")
    assert (restored.audit.verify()[0], restored.checkpoint_file(1).read_bytes()) == (2, weights)

    whole = file.read_bytes()
    first_stream = whole.index(b"\x1f\x8b\x08", 100)
    for damaged in (
        whole[:-9],
        whole[:first_stream],
        whole[:500_000] + b"xx" + whole[500_002:],
        b"",
        b"text",
    ):
        file.write_bytes(damaged)
        with pytest.raises(UserError, match="damaged"):
            CoordinatorHome.restore(file, tmp_path / "none")
        assert not CoordinatorHome.exists(tmp_path / "none")


@pytest.mark.parametrize(
    ("tampering", "message"),
    [
        ("UPDATE audit SET details = '{}' WHERE number = 2", "altered at entry 2"),
        ("DELETE FROM audit WHERE number = 2", "altered at entry 2"),
        ("DELETE FROM audit WHERE number = 3", "cut short"),
        ("DELETE FROM audit", "cut short"),
    ],
)
def test_altered_audit_log_fails_to_verify_and_later_entries_do_not_mend_it(tmp_path, tampering, message):
    home = CoordinatorHome.open(tmp_path, create=True)
    for plant in "abc":
        home.audit.record("revoked", plant=plant)
    assert home.audit.verify()[0] == 3
    home.database.run(tampering)
    home.audit.record("invited", plant="d")
    with pytest.raises(UserError, match=message):
        home.audit.verify()
