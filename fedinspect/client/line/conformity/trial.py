"""Runs a candidate on a station's recent units, and lists the verdicts that it would change."""

from functools import partial
from typing import Any

from fedinspect.client.line.conformity import checks
from fedinspect.client.line.conformity.checker import Checker
from fedinspect.client.line.history.pictures import picture_of
from fedinspect.client.line.home import LineHome
from fedinspect.client.line.station import Station
from fedinspect.client.line.updates.trial import change_to
from fedinspect.shared_models.inspection import Inspector

TRIAL_UNITS = 20


def try_on_units(home: LineHome, station: Station, candidate: Inspector) -> dict[str, Any]:
    assert station.settings.conformity
    checker = Checker(
        candidate, station.settings.conformity, partial(checks.learnt_examples, home, station.name)
    )
    units, changes = 0, []
    for check in checks.recent_checks(home, station=station.name, limit=TRIAL_UNITS):
        rows = checks.view_rows(home, check)
        kept = {name: content for name, row in rows.items() if (content := picture_of(home, row))}
        if not kept or len(kept) < sum("id" in view for view in check["views"]):
            continue
        again = checker.judge(checks.parts_list_of(check), checker.look(kept))
        units += 1
        if again.verdict != check["verdict"]:
            first = next(iter(rows.values()))
            changes.append(change_to(first, check["verdict"], again.verdict, again.reason))
    return {"parts": units, "changes": changes, "failure": None}
