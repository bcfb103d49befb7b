"""The operator's commands. Each takes a `Home`, from `Home.open(folder, create=True)`."""

from fedinspect.server.coordinator import Coordinator, Listening
from fedinspect.server.enrolment import confirm, invite, revoke
from fedinspect.server.home import CoordinatorHome as Home
from fedinspect.server.pages.password import new_password
from fedinspect.server.registry import releases, rollback
from fedinspect.server.runs import cancel, resume, train
from fedinspect.server.status import status, wait_for_run
from fedinspect.server.usecases import add
from fedinspect.web.certificates import OwnCertificate

__all__ = [
    "Coordinator",
    "Home",
    "Listening",
    "OwnCertificate",
    "add",
    "cancel",
    "confirm",
    "invite",
    "new_password",
    "releases",
    "resume",
    "revoke",
    "rollback",
    "status",
    "train",
    "wait_for_run",
]
