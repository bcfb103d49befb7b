"""A container's first process: ROLE, then options for its service, or any other fedinspect command."""

import os
import subprocess
import sys
from pathlib import Path

from fedinspect.client.home import PlantHome
from fedinspect.errors import UserError
from fedinspect.federation.documents import Invite

SERVICES = {"coordinator": ["server", "start"], "plant": ["client", "run"]}
DATA = "/data"


def fedinspect(*arguments: str, **environment: str) -> None:
    if code := subprocess.call(["fedinspect", *arguments], env=os.environ | environment):  # noqa: S603, S607
        sys.exit(code)


def prepare_plant() -> None:
    """Join and agree once. A restart must not renew a consent that has lapsed or was withdrawn."""
    database = PlantHome.open(Path(os.environ["FEDINSPECT_HOME"]), create=True).database
    file = os.environ.get("FEDINSPECT_INVITE_FILE")
    invite = Path(file).read_text() if file else os.environ.get("FEDINSPECT_INVITE")
    if not invite and not database.setting("plant"):
        raise UserError("Give the operator's invite with -e FEDINSPECT_INVITE=INVITE.")
    if invite and Invite.from_text(invite).token != database.setting("token"):
        fedinspect("client", "join", FEDINSPECT_INVITE=invite)
    if (usecase := os.environ.get("FEDINSPECT_USECASE")) and not database.setting(f"started with {usecase}"):
        fedinspect("client", "contribute", usecase, DATA)
        database.set(**{f"started with {usecase}": True})
    database.close()


def main(role: str, *arguments: str) -> None:
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("--help", "--version")):
        if role == "plant":
            prepare_plant()
        arguments = (*SERVICES[role], *arguments)
    os.execvp("fedinspect", ["fedinspect", *arguments])  # noqa: S606, S607


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
