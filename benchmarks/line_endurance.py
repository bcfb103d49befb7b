"""10,000 requests from four clients, with a release swap after 3,000 and a kill -9 after 6,000."""

import argparse
import itertools
import json
import shutil
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import httpx
import psutil

from benchmarks.report import report
from fedinspect.api import Release
from fedinspect.api import line as api
from fedinspect.datasets.folders import files_under
from fedinspect.datasets.images import IMAGE_SUFFIXES
from tests.rig.federation import until
from tests.rig.line import Client, free_port, point, serve_process, stations_file


def next_version(release: Release, folder: Path) -> Release:
    shutil.copytree(release.folder, folder)
    fields = json.loads((folder / "manifest.json").read_bytes())
    (folder / "manifest.json").write_text(json.dumps(fields | {"version": fields["version"] + 1}))
    return Release.open(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--requests", type=int, default=10_000)
    options = parser.parse_args()
    images = [
        file.read_bytes() for file in files_under(options.images) if file.suffix.lower() in IMAGE_SUFFIXES
    ]
    release, port, numbers = Release.open(options.release.absolute()), free_port(), itertools.count()
    answers, labels, refused, cut_off, megabytes = [], {}, [], [], {}

    def send() -> None:
        with Client(f"http://127.0.0.1:{port}") as client:
            while len(answers) < options.requests:
                number = next(numbers)
                try:
                    answers.append(answer := client.inspect(images[number % len(images)], str(number)))
                    if (
                        answer["lab"]
                        and client.label(result := ("ok", "nok")[number % 2], id=answer["id"]).is_success
                    ):
                        labels[answer["id"]] = result
                except httpx.HTTPStatusError:
                    refused.append(number)
                except httpx.TransportError:
                    cut_off.append(len(answers))
                    time.sleep(0.2)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        point(folder / "current", release)
        file = stations_file(folder, port=port, updates="automatic")
        senders = [threading.Thread(target=send, daemon=True) for _ in range(4)]
        for tenths in (range(1, 7), range(7, 11)):
            with serve_process(file, folder / "home") as (process, _):  # which ends with SIGKILL
                for sender in senders if tenths[0] == 1 else ():
                    sender.start()
                for tenth in tenths:
                    until(lambda: len(answers) >= options.requests * tenth // 10, 600)  # noqa: B023
                    megabytes[options.requests * tenth // 10] = (
                        psutil.Process(process.pid).memory_info().rss >> 20
                    )
                    if tenth == 3:
                        point(folder / "current", next_version(release, folder / "newer"))
                if tenth == 6:
                    dropped = len(cut_off)
        for sender in senders:
            sender.join()
        stored = {e["id"]: e for e in api.history(api.Home.open(folder / "home")) if e["kind"] == "verdict"}

    same = ("part_id", "verdict", "score", "release", "input_sha256", "lab")
    report(
        answered=len(answers),
        by_release=Counter(answer["release"] for answer in answers),
        errors=sum(answer["verdict"] == "error" for answer in answers),
        refused=len(refused),
        dropped_before_the_kill=dropped,
        verdicts_lost=sum(
            any(stored.get(a["id"], {}).get(name) != a[name] for name in same) for a in answers
        ),
        labels=len(labels),
        labels_lost=sum(stored.get(number, {}).get("label") != result for number, result in labels.items()),
        sent_to_the_lab=sum(bool(entry["lab"]) for entry in stored.values()),
        megabytes_after=megabytes,
    )


if __name__ == "__main__":
    main()
