"""Seconds for a search over many published releases, against a running coordinator over TLS.

Each release is a use case of its own with six classes, so every one of them is listed.
"""

import argparse
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import httpx

from benchmarks.report import report
from fedinspect.aas import dataspace
from fedinspect.api import catalog, market
from fedinspect.federation.signing import fingerprint
from tests.rig.federation import Federation
from tests.rig.releases import light_release


def median_seconds(action: Callable[[], object]) -> float:
    seconds = []
    for _ in range(5):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    return round(statistics.median(seconds), 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--releases", type=int, default=1000)
    parser.add_argument("--folder", type=Path, help="keep the catalog here, for the next time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Federation(options.folder or scratch) as running:
        home = running.home
        for number in range(len(catalog.offers(home)), options.releases):
            classes = [f"defect {(number + step) % 50}" for step in range(6)]
            catalog.publish(home, light_release(Path(scratch), f"part-{number}", classes=classes))
        url, publisher = home.database.setting("url"), fingerprint(home.signer.public)
        assert len(market.search(url, publisher=publisher)) == options.releases
        command = [sys.executable, "-m", "fedinspect", "market", "search", url]
        request = {"@context": [dataspace.CONTEXT], "@type": "CatalogRequestMessage"}
        tls = ssl.create_default_context(cafile=home.folder / "keys" / "authority.crt")
        with httpx.Client(base_url=url, verify=tls, trust_env=False) as http:
            actions = {
                "command": lambda: subprocess.run(command, check=True, capture_output=True),
                "command_by_class": lambda: subprocess.run(
                    [*command, "--classes", "defect 7"], check=True, capture_output=True
                ),
                "python": lambda: market.search(url, publisher=publisher),
                "page": lambda: http.get("/catalog?q=defect").raise_for_status(),
                "dataspace": lambda: http.post(
                    f"{dataspace.PATH}/catalog/request", json=request
                ).raise_for_status(),
            }
            report(
                releases=options.releases,
                **{name: median_seconds(action) for name, action in actions.items()},
            )


if __name__ == "__main__":
    main()
