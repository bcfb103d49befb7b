"""From what the views show to the parts that are missing, wrong or extra."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from fedinspect.client.line.conformity.drawer import Match
from fedinspect.client.line.conformity.gallery import Gallery
from fedinspect.client.line.conformity.sides import SIDES, side_of
from fedinspect.shared_models.inspection import Verdict
from fedinspect.usecase import name_key

State = Literal["ok", "missing", "wrong", "extra", "unsure", "unseen"]
FAULTS = ("missing", "wrong", "extra")
_DISAGREE = "the views disagree on its variant"


@dataclass(frozen=True)
class Sighting:
    part: str
    view: str
    confidence: float
    clear: bool
    """The confidence reaches the class's threshold; below it, the part only may be there."""
    box: Sequence[float]
    match: Match | None


@dataclass(frozen=True)
class Finding:
    part: str
    side: str
    state: State
    listed: str | None
    """The variant on the parts list: empty if any will do, and None if the part is not on it."""
    found: str | None = None
    reason: str = ""
    view: str | None = None
    box: Sequence[float] | None = None
    clear: bool = False


def best_sightings(sightings: Iterable[Sighting]) -> dict[str, Sighting]:
    """Across views, the lowest ratio of distance to confidence wins."""

    def rank(one: Sighting) -> tuple[bool, float]:
        return not one.clear, (one.match.distance if one.match else 1) / one.confidence

    return {one.part: one for one in sorted(sightings, key=rank, reverse=True)}


def _of_unlisted(seen: Sequence[Sighting], views: int) -> tuple[State, str] | None:
    """A glimpse in one of several views that should all show the part is nothing."""
    clear = sum(one.clear for one in seen)
    if clear and 2 * clear >= views:
        return "extra", "it is not on the list"
    if clear or 2 * len(seen) >= views:
        return "unsure", "it may be there, though it is not on the list"
    return None


def _of_listed(
    best: Sighting, seen: Sequence[Sighting], listed: str, known_variants: Collection[str]
) -> tuple[State, str]:
    if not best.clear:
        return "unsure", "it is unclear"
    if not listed:
        return "ok", ""
    if best.match is None or name_key(listed) not in known_variants:
        return "unsure", f"the gallery has no picture of {listed}"
    if not best.match.familiar:
        return "unsure", "it is unlike any variant in the gallery"
    votes = Counter(name_key(one.match.variant) for one in seen if one.clear and one.match)
    won = votes[name_key(best.match.variant)]
    if name_key(best.match.variant) == name_key(listed):
        return ("ok", "") if won == max(votes.values()) else ("unsure", _DISAGREE)
    if won <= votes[name_key(listed)]:
        return "unsure", _DISAGREE
    return "wrong", f"{best.match.variant} in place of {listed}"


def compare(
    listed: Mapping[str, str],
    sightings: Iterable[Sighting],
    classes: Collection[str],
    covered: Mapping[str, int],
    gallery: Gallery,
) -> list[Finding]:
    """`covered` tells of a class how many views would show it if it were there."""
    spelling = {name_key(name): name for name in classes}
    wanted = {spelling.get(name_key(part), part): variant for part, variant in listed.items()}
    by_part, findings = defaultdict(list), []
    for one in sightings:
        by_part[one.part].append(one)
    best = best_sightings(chain(*by_part.values()))
    for part in wanted | best:
        variant, side = wanted.get(part), side_of(part)
        if seen := best.get(part):
            judged = (
                _of_unlisted(by_part[part], covered.get(part, 1))
                if variant is None
                else _of_listed(seen, by_part[part], variant, gallery.variants(part))
            )
            if judged:
                found = seen.match.variant if seen.match and seen.match.familiar else None
                state, reason = judged
                findings.append(
                    Finding(part, side, state, variant, found, reason, seen.view, seen.box, seen.clear)
                )
        elif part in covered:
            findings.append(Finding(part, side, "missing", variant, reason="it was not found"))
        else:
            reason = "no view covers it" if part in classes else "the detector does not know this part"
            findings.append(Finding(part, side, "unseen", variant, reason=reason))
    return sorted(findings, key=lambda finding: (SIDES.index(finding.side), finding.part))


def verdict_of(findings: Sequence[Finding], unusable: Mapping[str, str]) -> tuple[Verdict, str]:
    """Without one of its views a unit is never `ok`: an extra part may be just there."""
    faults = [f"{one.part} is {one.state}" for one in findings if one.state in FAULTS]
    doubts = [f"view {view}: {why}" for view, why in unusable.items()]
    doubts += [f"{one.part} is {one.state}" for one in findings if one.state in ("unsure", "unseen")]
    return Verdict.NOK if faults else Verdict.UNSURE if doubts else Verdict.OK, ", ".join(faults or doubts)
