"""Joining a federation, and saying what to contribute."""

import hashlib
import json
import re
import shutil
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from fedinspect import __version__
from fedinspect.client.connection import Connection, Route, UnreachableError
from fedinspect.client.home import Agreement, PlantHome
from fedinspect.datasets.labelled import Dataset
from fedinspect.errors import UserError
from fedinspect.federation.documents import CheckIn, Enrolment, Invite, Signed, Standing
from fedinspect.federation.hours import Hours
from fedinspect.federation.ring import MAX_PLANTS
from fedinspect.federation.roster import MIN_PLANTS
from fedinspect.federation.signing import PlantKey
from fedinspect.files import is_inside
from fedinspect.shared_models.tasks import read_sound_data
from fedinspect.usecase import NAME_PATTERN, UseCase


def authorities_in(file: Path) -> str:
    found = re.findall(rb"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----", file.read_bytes())
    if not found:
        raise UserError(f"{file} holds no certificate in PEM format. Export it as 'Base-64 encoded X.509'.")
    return b"\n".join(found).decode()


def join(home: PlantHome, invite_text: str, *, proxy: str | None = None, ca: Path | None = None) -> Invite:
    """Enrol with a key made here. A plant that joins the same coordinator again keeps its state."""
    invite, database = Invite.from_text(invite_text), home.database
    if database.setting("signer") not in (None, invite.signer):
        raise UserError(f"{home.folder} belongs to another federation. Use another --home for this one.")
    if (name := database.setting("plant")) not in (None, invite.plant):
        raise UserError(
            f"{home.folder} belongs to the plant '{name}'. Use another --home for '{invite.plant}'."
        )
    route = Route(
        invite.url, invite.authority, proxy or database.setting("proxy"),
        authorities_in(ca) if ca else database.setting("extra_authorities"),
    )  # fmt: skip
    if database.setting("token") == invite.token:
        raise UserError(f"This plant has joined with this invite already, as '{home.name}'.")
    # The key is kept before it is sent: if the answer is lost, the same key may try again.
    new_key = home.key_file.with_name(f"for-{hashlib.sha256(invite.token.encode()).hexdigest()[:16]}.pem")
    key = PlantKey(new_key) if new_key.exists() else PlantKey.create(new_key)
    with home.occupied(), closing(Connection(route, key)) as connection:
        try:
            connection.greet()
        except UnreachableError as error:
            from fedinspect.client.doctor import network_findings

            raise UserError(
                next((f.detail for f in network_findings(route) if not f.ok), str(error))
            ) from error
        connection.request("/v1/enrol", Enrolment(token=invite.token).model_dump_json().encode())
        new_key.replace(home.key_file)
        database.set(plant=invite.plant, signer=invite.signer, token=invite.token, **vars(route))
    return invite


def check_in(home: PlantHome, connection: Connection, *, running: bool) -> Standing:
    hours = Hours.parse(home.database.setting("hours"), time.time())
    agreements = home.agreements()
    said = CheckIn(
        software=__version__,
        running=running,
        contributions={name: agreement.signed.hash for name, agreement in agreements.items()},
        minimums={name: one.min_plants for name, one in agreements.items() if one.min_plants != MIN_PLANTS},
        hours=f"{hours.slots:x}",
    )
    standing = connection.document("/v1/check-in", Standing, said)
    connection.clock_offset = standing.time - time.time()
    return standing


def _fetch_usecase(home: PlantHome, connection: Connection, name: str) -> Signed:
    offered = check_in(home, connection, running=False).usecases
    if name not in offered or not re.fullmatch(NAME_PATTERN, name):
        raise UserError(
            f"The coordinator offers no use case '{name}', but: {', '.join(offered) or 'none yet'}."
        )
    signed = connection.document(f"/v1/usecases/{name}", Signed)
    if json.loads(signed.verified(home.database.setting("signer"), "usecase")).get("id") != name:
        raise UserError(f"Refused another use case than '{name}'.")
    return signed


def contribute(
    home: PlantHome,
    name: str,
    data: Path,
    renames: Mapping[str, str] | None = None,
    *,
    min_plants: int | None = None,
    unmasked: bool = False,
) -> tuple[UseCase, Dataset]:
    """Agree to train the use case, as it is now, on this data; if the data fits it.

    `min_plants` is the fewest plants in a sum that holds this one: three, or more if it was more before.
    `unmasked` is the consent that a use case needs if it switches masking off.
    """
    if min_plants is not None and not 1 <= min_plants <= MAX_PLANTS:
        raise UserError(f"--min-plants is from 1 to {MAX_PLANTS}.")
    if is_inside(home.folder, [data]):
        raise UserError(
            f"{data} contains this plant's state, and data is never written to. Name the data's own folder."
        )
    with closing(Connection.of(home)) as connection:
        connection.greet()
        agreement = Agreement(_fetch_usecase(home, connection, name), data.absolute(), dict(renames or {}))
        usecase = agreement.usecase
        if usecase.masking:
            earlier = home.agreements().get(name, agreement).min_plants
            agreement = replace(agreement, min_plants=min_plants or max(earlier, MIN_PLANTS))
        elif unmasked and not min_plants:
            agreement = replace(agreement, min_plants=1)
        else:
            raise UserError(
                f"'{name}' switches masking off: the operator would see this plant's own updates and scores, "
                "which can give its data away. To agree to that, give --unmasked and no --min-plants."
            )
        dataset = read_sound_data(usecase, agreement.data, agreement.renames)
        home.agree(name, agreement)
        check_in(home, connection, running=False)
    return usecase, dataset


def withdraw(home: PlantHome, name: str) -> None:
    """Stop contributing at once, even if the coordinator is away. Releases stay."""
    home.agreement(name)
    home.database.run("DELETE FROM contributions WHERE usecase = ?", name)
    shutil.rmtree(home.memory_folder(name), ignore_errors=True)
    with suppress(UserError), closing(Connection.of(home)) as connection:
        connection.greet()
        check_in(home, connection, running=False)
