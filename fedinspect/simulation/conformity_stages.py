"""What each stage of training without labels gains, and what the station then says, on generated vans."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from fedinspect.client.line.conformity.checker import Checker
from fedinspect.client.line.conformity.checks import recent_checks, store_check
from fedinspect.client.line.conformity.comparison import Sighting, best_sightings
from fedinspect.client.line.conformity.offline import open_checker, read_views
from fedinspect.client.line.home import LineHome
from fedinspect.client.line.settings import Conformity
from fedinspect.datasets.scenes.van_plant import PARTS_LISTS, read_built
from fedinspect.progress import tracked
from fedinspect.shared_models.inspection import open_inspector

Seen = Mapping[str, Iterable[Sighting]]
"""By unit."""


@dataclass(frozen=True)
class Stage:
    """Example-based F1, the mean over units, of the parts that were found and of their exact variants."""

    name: str
    parts: float
    variants: float


def _f1(found: Iterable[object], fitted: Iterable[object]) -> float:
    found, fitted = set(found), set(fitted)
    return 2 * len(found & fitted) / (len(found) + len(fitted))


def score_stages(demo: Path, units: Path, cameras: Mapping[str, list[str]]) -> list[Stage]:
    """As in the paper, a variant counts as found if any view votes for it, until the last stage picks one."""
    built = read_built(units)

    def look(release: str, gallery: str, views: Mapping[str, list[str]]) -> Seen:
        settings = Conformity(parts=str(units / PARTS_LISTS), gallery=demo / gallery, views=dict(views))
        checker = Checker(open_inspector(demo / release / "release"), settings)
        return {
            unit: [s for view in checker.look(read_views([units / unit])) for s in view.sightings if s.clear]
            for unit in tracked(built, f"Scoring '{release}'", len(built), "van")
        }

    def stage(name: str, seen: Seen) -> Stage:
        found = {unit: [(s.part, s.match and s.match.variant) for s in seen[unit]] for unit in built}
        parts = mean(_f1(dict(found[unit]), built[unit]["parts"]) for unit in built)
        variants = mean(_f1(found[unit], built[unit]["parts"].items()) for unit in built)
        return Stage(name, round(parts, 4), round(variants, 4))

    translated = "translation/gallery"
    return [
        stage("rendered only", look("rendered", "generated/rendered/gallery", {})),
        stage("translated", look("translated", translated, {})),
        stage("pseudo-labelled", look("pseudo-labelled", translated, {})),
        stage("fixed cameras", fixed := look("pseudo-labelled", translated, cameras)),
        stage("post-processed", {unit: best_sightings(seen).values() for unit, seen in fixed.items()}),
    ]


def check_on_the_line(stations: Path, units: Path, home: LineHome) -> dict[str, dict[str, int]]:
    """Fill the history of the station `final`, and count its verdicts by whether the van has a fault."""
    checker, built = open_checker(stations), read_built(units)
    counts = {kind: dict.fromkeys(("ok", "unsure", "nok"), 0) for kind in ("conforming", "faulty")}
    for unit in tracked(built, "Checking", len(built), "van"):
        check = checker.check(views := read_views([units / unit]))
        counts["faulty" if built[unit]["fault"] else "conforming"][check.verdict] += 1
        if not recent_checks(home, unit=unit):
            store_check(home, "final", checker.inspector, check, views)
    return counts
