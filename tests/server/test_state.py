import sqlite3

import pytest

from fedinspect.database import Database
from fedinspect.errors import UserError
from fedinspect.server.home import CoordinatorHome

FIRST = ("CREATE TABLE parts (name TEXT)", "INSERT INTO parts VALUES ('kept')")


def test_migrations_keep_the_data_and_apply_whole_or_not_at_all(tmp_path):
    file = tmp_path / "state.sqlite"
    Database(file, [FIRST])
    with pytest.raises(sqlite3.OperationalError):
        Database(file, [FIRST, ("DELETE FROM parts", "not SQL")])
    assert Database(file, [FIRST, ("ALTER TABLE parts ADD size",)]).rows("SELECT * FROM parts") == [
        {"name": "kept", "size": None}
    ]
    with pytest.raises(UserError, match="newer version"):
        Database(file, [FIRST])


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
