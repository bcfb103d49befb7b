"""A station's checker for a program of its own, with no service running."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from fedinspect.client.line.conformity.checker import Checker
from fedinspect.client.line.conformity.checks import learnt_examples
from fedinspect.client.line.home import LineHome
from fedinspect.client.line.settings import load_line
from fedinspect.client.line.updates.shelf import shelved
from fedinspect.datasets.folders import pictures_under
from fedinspect.errors import UserError
from fedinspect.shared_models.inspection import open_inspector


def open_checker(stations: Path, station: str | None = None, home: LineHome | None = None) -> Checker:
    """A line's `home` adds the examples from its reports, and its federation's release."""
    able = {name: one for name, one in load_line(stations).stations.items() if one.conformity}
    name = station or (next(iter(able)) if len(able) == 1 else "")
    if name not in able or not (settings := able[name].conformity):
        raise UserError(
            f"Name a station with 'conformity' in {stations}: {', '.join(able) or 'there is none'}."
        )
    learnt = partial(learnt_examples, home, name) if home else tuple
    if folder := able[name].release:
        return Checker(open_inspector(folder), settings, learnt)
    if not home or not (key := home.station(name)["current"]):
        raise UserError(f"The station '{name}' has no approved release. Give the line's --home.")
    return Checker(open_inspector(shelved(home, key)), settings, learnt)


def read_views(sources: Iterable[Path]) -> dict[str, bytes]:
    """Read pictures, or folders of them. A view is called like its file."""
    views: dict[str, bytes] = {}
    for source in sources:
        for file in pictures_under(source) if source.is_dir() else [source]:
            if file.stem in views:
                raise UserError(f"Two pictures are called '{file.stem}'. Name the pictures of one unit.")
            views[file.stem] = file.read_bytes()
    if not views:
        raise UserError("There is no picture to check.")
    return views
