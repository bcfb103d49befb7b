"""The line's own copies of releases, so that nothing done to the original changes a verdict."""

import hashlib
import shutil
import threading
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from fedinspect.client.line.home import LineHome
from fedinspect.datasets.images import Picture
from fedinspect.files import remove_leftovers, write_file
from fedinspect.shared_models.anomaly.calibration import file_beside
from fedinspect.shared_models.inspection import Inspector, open_inspector
from fedinspect.shared_models.release import Release
from fedinspect.shared_models.tasks import parse_usecase

_COLUMNS = ("current", "previous", "candidate", "serving")


def _own_threshold(release: Release) -> bytes:
    return file.read_bytes() if (file := file_beside(release)).exists() else b""


def key_of(release: Release) -> str:
    """A release's name covers only its parts; a changed role or a plant's own threshold is an update too."""
    content = release.manifest.to_bytes() + _own_threshold(release)
    return f"{release.name}.{hashlib.sha256(content).hexdigest()[:8]}"


def name_in(key: str | None) -> str | None:
    return key and key.partition(".")[0]


def shelved(home: LineHome, key: str) -> Release:
    return Release.open(home.folder / "releases" / key)


def usecase_at(home: LineHome, station: str) -> dict[str, Any]:
    row = home.database.row("SELECT current FROM stations WHERE name = ?", station)
    return shelved(home, row["current"]).manifest.usecase if row and row["current"] else {}


class Shelf:
    """Used by the running service alone. Stations with the same release share its inspector."""

    def __init__(self, home: LineHome) -> None:
        self._home, self._folder = home, home.folder / "releases"
        self._loaded: WeakValueDictionary[str, Inspector] = WeakValueDictionary()
        self._loading = threading.Lock()

    def add(self, release: Release) -> str:
        """Copy a release, checking each part. Return its key."""
        parse_usecase(release.manifest.usecase, release.folder)  # its id becomes part of a path
        key = key_of(release)
        if not (self._folder / key).exists():
            parts = {name: release.part(name) for name in release.manifest.parts}
            if threshold := _own_threshold(release):
                write_file(file_beside(Release(self._folder / key, release.manifest)), threshold)
            Release.write(self._folder / key, release.manifest, parts)
        return key

    def inspector(self, key: str) -> Inspector:
        with self._loading:
            if (inspector := self._loaded.get(key)) is None:
                inspector = self._loaded[key] = open_inspector(shelved(self._home, key))
                _warm_up(inspector)
            return inspector

    def tidy(self) -> None:
        """Remove what no station runs, awaits or can go back to."""
        remove_leftovers(self._folder)
        used = {
            row[column] for row in self._home.database.rows("SELECT * FROM stations") for column in _COLUMNS
        }
        for folder in self._folder.glob("*/"):
            if folder.name not in used:
                file_beside(shelved(self._home, folder.name)).unlink(missing_ok=True)
                shutil.rmtree(folder.rename(folder.with_name(f".{folder.name}.part")))


def _warm_up(inspector: Inspector) -> None:
    """A graph's first run is many times slower, which no part should pay for."""
    if inspector.takes == "image":
        noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
        inspector.inspect(Picture(noise, (64, 64)))
