"""How the federation stands, for the command line, the pages and the metrics alike."""

import json
import math
import time
from collections.abc import Mapping
from typing import Any

from fedinspect.federation.documents import CheckIn
from fedinspect.federation.hours import Hours
from fedinspect.federation.signing import fingerprint
from fedinspect.home import LOW_DISK_BYTES
from fedinspect.progress import log, progress_bar
from fedinspect.server import enrolment, registry, usecases
from fedinspect.server.home import CoordinatorHome
from fedinspect.server.presence import MOST_NAMED, members, some_of
from fedinspect.server.training.checkpoint import Progress

RUNS_SHOWN = 20
_STALLED_SECONDS = 10
_NOT_RUNNING = "The coordinator is not running; runs go on when it starts."


def status(home: CoordinatorHome) -> dict[str, Any]:
    """Return the content of `server status --json`. Times are Unix seconds."""
    database, running, free = home.database, home.is_running(), home.free_bytes()
    hashes = {name: signed.hash for name, signed in usecases.offered(home).items()}
    plants = plant_states(home)
    current = registry.current_names(home)
    latest = database.rows("SELECT id FROM runs ORDER BY state = 'running' DESC, id DESC LIMIT ?", RUNS_SHOWN)
    problems = []
    if not running:
        problems.append(_NOT_RUNNING)
    if free < LOW_DISK_BYTES:
        problems.append(f"The disk is nearly full ({free >> 20} MB free); runs wait until they can write.")
    if waiting := [plant["name"] for plant in plants if plant["state"] == "unconfirmed"]:
        problems.append(f"After the restore, confirm or revoke: {some_of(waiting)}.")
    return {
        "running": running,
        "url": database.setting("url"),
        "pages": database.setting("pages_url"),
        "problems": problems,
        "plants": plants,
        "invites": enrolment.open_invites(home),
        "usecases": [
            {
                "id": name,
                "hash": digest,
                "release": current.get(name),
                "plants": [p["name"] for p in plants if p["state"] != "revoked" and name in p["contributes"]],
            }
            for name, digest in hashes.items()
        ],
        "runs": [run_status(home, row["id"]) for row in latest],
    }


def plant_states(home: CoordinatorHome) -> list[dict[str, Any]]:
    hashes = {name: signed.hash for name, signed in usecases.offered(home).items()}
    heard_since = _heard_since(home) if home.is_running() else math.inf
    rows = home.database.rows("SELECT * FROM plants ORDER BY name, enrolled")
    return [_plant(row, hashes, heard_since) for row in rows]


def _heard_since(home: CoordinatorHome) -> float:
    return time.time() - float(home.database.setting("patience") or 0)


def _plant(row: dict[str, Any], hashes: dict[str, str], heard_since: float) -> dict[str, Any]:
    said = CheckIn.model_validate_json(row["check_in"]) if row["check_in"] else None
    agreed = said.contributions if said else {}
    recent = (row["last_seen"] or 0) > heard_since
    return {
        "name": row["name"],
        "state": row["state"] if row["state"] != "enrolled" else "online" if recent else "offline",
        "last_seen": row["last_seen"],
        "fingerprint": fingerprint(row["key"]),
        "software": said.software if said else None,
        "contributes": [name for name, digest in agreed.items() if hashes.get(name) == digest],
        "must_agree_again": [name for name, digest in agreed.items() if hashes.get(name, digest) != digest],
    }


def latest_runs(home: CoordinatorHome) -> list[dict[str, Any]]:
    """Return each use case's last run."""
    return [
        run_status(home, run)
        for (run,) in home.database.run("SELECT max(id) FROM runs GROUP BY usecase").fetchall()
    ]


def run_status(home: CoordinatorHome, run: int) -> dict[str, Any]:
    (row,) = home.database.rows("SELECT * FROM runs WHERE id = ?", run)
    progress = Progress.model_validate_json(row.pop("progress"))
    expected_end = None
    if row["state"] == "running" and progress.rounds:
        agreed = members(home, row["usecase"], usecases.offered(home)[row["usecase"]].hash)
        heard_since = _heard_since(home)
        work = progress.seconds / progress.rounds * (row["rounds"] - progress.rounds)
        expected_end = Hours.common(
            member.hours for member in agreed if member.last_seen > heard_since
        ).finish(time.time(), work)
    measured = progress.model_dump(
        include={"seed", "scores", "losses", "seconds", "upload_bytes", "download_bytes"}
    )
    return (
        row
        | measured
        | {
            "round": progress.rounds,
            "score": progress.metrics.score,
            **{name: json.loads(row[name]) for name in ("waiting_for", "excluded", "votes")},
            "expected_end": expected_end,
        }
    )


def summary(run: dict[str, Any]) -> str:
    """Return a run's note, with whom it waits for, the votes, and whom it leaves out."""
    waiting = f" Waiting for {some_of(run['waiting_for'])}." if run["waiting_for"] else ""
    votes = f" Votes {tally(run['votes'])}." if run["votes"] else ""
    without = f" Leaves out {some_of(run['excluded'])}." if run["excluded"] else ""
    return f"{run['note']}{waiting}{votes}{without}".strip()


def tally(votes: Mapping[str, str]) -> str:
    """Return a candidate's votes, such as `against: north; for: south, west`."""
    voters = {kind: [plant for plant in votes if votes[plant] == kind] for kind in sorted({*votes.values()})}
    if len(voters.get("for", ())) > MOST_NAMED:
        voters["for"] = [f"{len(voters['for'])} plants"]
    return "; ".join(f"{kind}: {some_of(plants)}" for kind, plants in voters.items())


def wait_for_run(home: CoordinatorHome, run: int) -> dict[str, Any]:
    """Show a run's progress until it ends, and return its status."""
    now = run_status(home, run)
    said, since = "", time.monotonic()
    with progress_bar(f"Training {now['usecase']}", now["rounds"], "round", done=now["round"]) as bar:
        while now["state"] == "running":
            time.sleep(0.25)
            before, now = now, run_status(home, run)
            if now["score"] is not None:
                bar.set_postfix_str(f"score {now['score']:.3f}", refresh=False)
            bar.update(now["round"] - bar.n)
            if now["seconds"] != before["seconds"]:
                since = time.monotonic()
            elif time.monotonic() - since > _STALLED_SECONDS:
                news = summary(now) if home.is_running() else _NOT_RUNNING
                if news and news != said:
                    log.info("%s", said := news)
    return now
