"""The use cases that the coordinator offers, signed."""

import json

from fedinspect.errors import UserError
from fedinspect.federation.documents import Signed
from fedinspect.server.home import CoordinatorHome
from fedinspect.shared_models.tasks import parse_usecase
from fedinspect.usecase import UseCase


def offered(home: CoordinatorHome) -> dict[str, Signed]:
    return {
        row["id"]: Signed.model_validate(row)
        for row in home.database.rows("SELECT * FROM usecases ORDER BY id")
    }


def stored(home: CoordinatorHome, name: str) -> tuple[UseCase, str]:
    """Return a use case, and the hash by which plants agree to it."""
    usecases = offered(home)
    if name not in usecases:
        raise UserError(
            f"There is no use case '{name}'. Add one with 'fedinspect server add'; there are: "
            f"{', '.join(usecases) or 'none'}."
        )
    return parse_usecase(json.loads(usecases[name].text)), usecases[name].hash


def add(home: CoordinatorHome, usecase: UseCase) -> bool:
    """Offer a use case, or a new version of one. Return whether anything changed."""
    database, text = home.database, json.dumps(usecase.document())
    signed = Signed(text=text, signature=home.signer.sign("usecase", text.encode()))
    with database.transaction():
        if usecase.id in offered(home):
            earlier, _ = stored(home, usecase.id)
            if earlier.document() == usecase.document() and not usecase.obstacle_to_continuing(
                earlier
            ):  # order counts
                return False
            if database.row("SELECT 1 FROM runs WHERE usecase = ? AND state = 'running'", usecase.id):
                raise UserError(f"'{usecase.id}' is being trained. Wait for the run, or cancel it.")
            released = database.row("SELECT 1 FROM pointers WHERE usecase = ?", usecase.id)
            if released and (obstacle := usecase.obstacle_to_continuing(earlier)):
                raise UserError(
                    f"This does not follow on from the released '{usecase.id}': {obstacle}. Give it a new id."
                )
        database.run("INSERT OR REPLACE INTO usecases VALUES (?, ?, ?)", usecase.id, text, signed.signature)
        home.audit.record("usecase added", usecase=usecase.id, hash=signed.hash)
        home.start_file(usecase.id).unlink(missing_ok=True)
        home.drop_checkpoints(usecase.id)
    return True
