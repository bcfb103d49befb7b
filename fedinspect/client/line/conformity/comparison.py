"""From what the views show to the parts that are missing, wrong or extra."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from fedinspect.client.line.conformity.gallery import Gallery, Match
from fedinspect.client.line.conformity.sides import SIDES, side_of
from fedinspect.shared_models.inspection import Verdict
from fedinspect.usecase import name_key

State = Literal["ok", "missing", "wrong", "extra", "unsure", "unseen"]
FAULTS = ("missing", "wrong", "extra")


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


def _of_seen(seen: Sighting, listed: str | None, known_variants: Collection[str]) -> tuple[State, str]:
    if not seen.clear:
        return (
            "unsure",
            "it may be there, though it is not on the list" if listed is None else "it is unclear",
        )
    if listed is None:
        return "extra", "it is not on the list"
    if not listed:
        return "ok", ""
    if seen.match is None or name_key(listed) not in known_variants:
        return "unsure", f"the gallery has no picture of {listed}"
    if not seen.match.familiar:
        return "unsure", "it is unlike any variant in the gallery"
    if name_key(seen.match.variant) == name_key(listed):
        return "ok", ""
    return "wrong", f"{seen.match.variant} in place of {listed}"


def compare(
    listed: Mapping[str, str],
    sightings: Iterable[Sighting],
    classes: Collection[str],
    covered: Collection[str],
    gallery: Gallery,
) -> list[Finding]:
    """`covered` are the classes that the views would show if they were there."""
    spelling = {name_key(name): name for name in classes}
    wanted = {spelling.get(name_key(part), part): variant for part, variant in listed.items()}
    best, findings = best_sightings(sightings), []
    for part in wanted | best:
        variant, side = wanted.get(part), side_of(part)
        if seen := best.get(part):
            state, reason = _of_seen(seen, variant, gallery.variants(part))
            found = seen.match.variant if seen.match and seen.match.familiar else None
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
