"""How a plant stands. Asks nothing of the coordinator."""

import json
from typing import Any

from fedinspect.client.home import PlantHome
from fedinspect.client.peers import peers
from fedinspect.federation.documents import Standing
from fedinspect.federation.signing import PlantKey, fingerprint


def status(home: PlantHome) -> dict[str, Any]:
    """Return the content of `client status --json`. Times are Unix seconds."""
    database, name, running = home.database, home.name, home.is_running()
    standing = database.setting("standing")
    offered = Standing.model_validate_json(standing).usecases if standing else {}
    kept = {row["usecase"]: row for row in database.rows("SELECT * FROM releases")}
    sent = {
        row["usecase"]: row["bytes"]
        for row in database.rows("SELECT usecase, sum(bytes) AS bytes FROM sent GROUP BY usecase")
    }
    votes = {
        row.pop("usecase"): row | {"figures": json.loads(row["figures"])}
        for row in database.rows("SELECT * FROM votes")
    }
    agreements = home.agreements()

    def about(usecase: str) -> dict[str, Any]:
        agreement = agreements.get(usecase)
        names = [kept.get(usecase, {}).get(which) for which in ("current", "previous")]
        release, previous = (str(home.release_folder(usecase, name)) if name else None for name in names)
        changed = agreement and offered.get(usecase, agreement.signed.hash) != agreement.signed.hash
        return {
            "id": usecase,
            "state": "must agree again" if changed else "contributing" if agreement else "not contributing",
            "data": str(agreement.data) if agreement else None,
            "min_plants": agreement.min_plants if agreement else None,
            "vote": votes.get(usecase),
            "release": release,
            "previous_release": previous,
            "sent_bytes": sent.get(usecase, 0),
        }

    problems = [
        database.setting("trouble") if running else "The agent is not running; start it with 'client run'."
    ]
    if waiting := [peer.name for peer in peers(home) if peer.stops_training]:
        problems.append(
            f"This plant will not train with {', '.join(waiting)} before approval; see 'client peers'."
        )
    return {
        "plant": name,
        "fingerprint": fingerprint(PlantKey(home.key_file).public),
        "coordinator": database.setting("url"),
        "running": running,
        "last_contact": database.setting("last_contact"),
        "hours": database.setting("hours") or "always",
        "cpus": database.setting("cpus"),
        "problems": list(filter(None, [*problems, database.setting("last_failure")])),
        "usecases": [about(usecase) for usecase in sorted({*offered, *agreements, *kept})],
    }
