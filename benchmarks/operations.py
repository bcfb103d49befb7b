"""Seconds for each `server`, `client`, `aas` and `market` command and each page, once, with Python's start.

The coordinator is a real process. `large_state.SIZES` says what it and the plant hold.
"""

import argparse
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.large_state import SIZES, WIDE, Size, fill_coordinator, fill_plant
from benchmarks.report import report
from fedinspect.federation.signing import fingerprint
from fedinspect.server import registry
from tests.rig.federation import Federation, until

TABLE = "id: table\ntask: process\nresult: ok\nfeatures: {heat: number, speed: number}\n"


class Stopwatch:
    def __init__(self, running: Federation, *, cpu: bool) -> None:
        self.running, self._cpu = running, cpu
        self.seconds: dict[str, float] = {}

    def _now(self) -> float:
        if not self._cpu:
            return time.perf_counter()
        services = (psutil.Process(process.pid) for process in self.running.processes.values())
        return sum(os.times()[2:4]) + sum(sum(service.cpu_times()[:2]) for service in services)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        started = self._now()
        yield
        self.seconds[name] = round(self._now() - started, 2)
        print(f"{self.seconds[name]:6.2f}  {name}", file=sys.stderr)

    def command(self, name: str, *arguments: object, home: Path | None = None) -> str:
        """Of `name`, what stands before a comma is the command."""
        words = [sys.executable, "-m", "fedinspect", *name.partition(",")[0].split(), *map(str, arguments)]
        environment = os.environ | {"FEDINSPECT_HOME": str(home or self.running.root)}
        with self.timing(name):
            done = subprocess.run(words, capture_output=True, encoding="utf-8", env=environment)
        assert not done.returncode, done.stderr
        return done.stdout.strip()

    def page(self, name: str, http: httpx.Client, path: str) -> None:
        with self.timing(name):
            http.get(path).raise_for_status()


def as_operator(watch: Stopwatch, folder: Path) -> None:
    (folder / "table.yaml").write_text(TABLE, encoding="utf-8")
    watch.command("server add", folder / "table.yaml")
    for name in ("status", "status --json", "releases", "audit", "catalog"):
        watch.command(f"server {name}")
    watch.command("server train, process", "table")
    watch.command("server cancel", "table")
    watch.command("server revoke", "plant-001")
    watch.command("server publish", WIDE)
    provider = (
        "--provider",
        "Example",
        "--country",
        "DE",
        "--vat-id",
        "DE1",
        "--terms",
        folder / "table.yaml",
    )
    terms = ("--terms-url", "https://example.com/terms", "--out", folder / "offering.jwt")
    watch.command("server credential", WIDE, *provider, *terms)
    watch.command("server backup", folder / "coordinator.tgz")
    watch.command("server restore", folder / "coordinator.tgz", home=folder / "restored")
    (folder / "coordinator.tgz").unlink()
    watch.command("server confirm", "plant-000", home=folder / "restored")
    watch.command("server train, detection", WIDE, "--fresh", home=folder / "restored")
    watch.command("server unpublish", WIDE, home=folder / "restored")
    watch.command("server rollback", WIDE, home=folder / "restored")
    shutil.rmtree(folder / "restored")


def in_a_browser(watch: Stopwatch, release: str) -> None:
    home = watch.running.home
    with httpx.Client(base_url=home.database.setting("pages_url"), trust_env=False, timeout=60) as http:
        http.post("/login", data={"password": watch.command("server password")})
        for path in (
            "/",
            "/plants",
            "/releases",
            "/invites",
            "/audit",
            "/audit?before=300",
            "/metrics",
            "/health",
        ):
            watch.page(f"operator's {path}", http, path)
    tls = ssl.create_default_context(cafile=home.folder / "keys" / "authority.crt")
    with httpx.Client(base_url=home.database.setting("url"), verify=tls, trust_env=False, timeout=60) as http:
        for path in ("/catalog?q=defect", "/api/v3.0/shells", "/api/v3.0/shell-descriptors"):
            watch.page(path, http, path)
        watch.page("/catalog/releases/NAME", http, f"/catalog/releases/{release}")


def as_plant(watch: Stopwatch, folder: Path, size: Size) -> None:
    home, rows = folder / "north", np.random.default_rng(0).random((2000, 3)) * [1, 1, 0] + [0, 0, 1]
    rows[::9, 2] = 0
    lines = (f"{heat},{speed},{'ok' if good else 'nok'}" for heat, speed, good in rows)
    (folder / "rows.csv").write_text("\n".join(["heat,speed,ok", *lines]), encoding="utf-8")
    watch.command("client join", watch.command("server invite", "north"), home=home)
    fill_plant(watch.running.plant("north"), size, "table")
    watch.command("client contribute", "table", folder / "rows.csv", home=home)
    with watch.timing("client run, until connected"):
        watch.running.start_agent("north")
        until(lambda: "Connected" in watch.running.log("north"))
    for name in ("status", "status --sent 50", "peers", "doctor"):
        watch.command(f"client {name}", home=home)
    watch.command("client trust", "plant-000", fingerprint("plant-000"), home=home)
    watch.command("client backup", folder / "plant.tgz", home=home)
    watch.command("client restore", folder / "plant.tgz", home=folder / "north-again")
    watch.command("client withdraw", "table", home=home)


def as_customer(watch: Stopwatch, folder: Path) -> None:
    coordinator, home, package = watch.running.home, folder / "customer", folder / "wide.aasx"
    url, publisher = (
        coordinator.database.setting("url"),
        ("--publisher", fingerprint(coordinator.signer.public)),
    )
    access = (*publisher, "--token", watch.command("server token", "acme"))
    watch.command("market search", url)
    watch.command("market install", url, WIDE, *access, "--no-start", home=home)
    watch.command("market update, with nothing new", home=home)
    watch.command("market status", home=home)
    watch.command("market remove", WIDE, home=home)
    watch.command("market download", url, WIDE, *access, "--out", package)
    watch.command("market install, from a file", package, *publisher, "--no-start", home=home)
    watch.command("aas export, .json", package, "--out", folder / "wide.json")
    watch.command("aas export, .aasx", home / "market" / "models" / WIDE / "current", "--out", package)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=SIZES)
    parser.add_argument("--cpu", action="store_true", help="count processor time, for a busy machine")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Federation(scratch, patience=30) as running:
        folder, size, watch = Path(scratch), SIZES[options.size], Stopwatch(running, cpu=options.cpu)
        with tempfile.TemporaryDirectory() as made:
            fill_coordinator(running.home, size, Path(made))
        running.kill("coordinator")
        with watch.timing("server start"):
            running.start_coordinator()
        as_operator(watch, folder)
        release = registry.current(running.home, WIDE)
        assert release
        in_a_browser(watch, release.name)
        as_plant(watch, folder, size)
        as_customer(watch, folder)
        report(size=options.size, **watch.seconds)


if __name__ == "__main__":
    main()
