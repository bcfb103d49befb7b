"""Exits with 0 while what runs in this container is well. A plant whose coordinator is away is well."""

import os
import ssl
import sys
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

from fedinspect.client.home import PlantHome
from fedinspect.client.line.home import LineHome
from fedinspect.server.home import CoordinatorHome

HOME = Path(os.environ["FEDINSPECT_HOME"])
ADDRESS_SETTING = {CoordinatorHome: "pages_url", LineHome: "url", PlantHome: None}


def answers(address: str) -> bool:
    url = urlsplit(address)
    # It is this container's own port, and the certificate may be for another name.
    unverified = ssl._create_unverified_context()  # noqa: S323
    connection = (
        HTTPSConnection("127.0.0.1", url.port, timeout=8, context=unverified)
        if url.scheme == "https"
        else HTTPConnection("127.0.0.1", url.port, timeout=8)
    )
    connection.request("GET", "/health")
    return connection.getresponse().status == 200


def main() -> str | None:
    homes = [kind.open(HOME) for kind in ADDRESS_SETTING if kind.exists(HOME)]
    if not (running := [home for home in homes if home.is_running()]):
        return "Nothing is running yet."
    for home in running:
        if (setting := ADDRESS_SETTING[type(home)]) and not answers(home.database.setting(setting) or ""):
            return f"The {home.role} reports a fault."
    return None


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as error:
        sys.exit(f"No answer: {error}")
