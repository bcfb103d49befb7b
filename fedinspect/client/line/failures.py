"""Notices when a station answers, but with `error`: a covered lens, say, or a renamed column."""

from collections import Counter

from fedinspect.client.line.home import LineHome

RECENT_PARTS, TOO_MANY = 20, 10


def failures_at(home: LineHome, station: str, *, alarmed: bool) -> str | None:
    """An alarm ends only at half the limit, so that it does not flicker."""
    recent = home.database.run(
        "SELECT verdict, reason FROM verdicts WHERE station = ? ORDER BY id DESC LIMIT ?",
        station,
        RECENT_PARTS,
    ).fetchall()
    reasons = Counter(reason for verdict, reason in recent if verdict == "error")
    if reasons.total() < (TOO_MANY / 2 if alarmed else TOO_MANY):
        return None
    usual = reasons.most_common(1)[0][0].rstrip(".")
    return (
        f"{reasons.total()} of the last {len(recent)} parts could not be judged, most often so: {usual:.300}."
    )
