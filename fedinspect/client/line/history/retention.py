"""Bounds the disk. What awaits a label, carries one, or has yet to reach the broker, stays."""

import shutil
import time
from typing import Any

from fedinspect.client.line.history.pictures import RECENT, folder_of_hour, remove_picture
from fedinspect.client.line.history.verdicts import MAX_ID
from fedinspect.client.line.home import SERVICE, LineHome
from fedinspect.client.line.settings import Keeping
from fedinspect.home import LOW_DISK_BYTES

PUBLISHED = "published"
"""The setting that holds the last verdict that the broker has, if there is a broker."""
_FREE = "lab IS NULL AND label IS NULL"
_AT_ONCE = 100
"""Few enough that a verdict does not wait long to be written."""


class Retention:
    """Remembers how far it came, so that a pass takes no longer as the history grows."""

    def __init__(self, home: LineHome) -> None:
        self._home, self._database = home, home.database
        self._picture_bytes, self._counted = 0, 0
        self._verdicts_from = self._pictures_from = 0
        """All before these ids must stay, and always will."""

    def enforce(self, keep: Keeping) -> str | None:
        """Remove old verdicts and alarms; then, for room, pictures before more verdicts. Return trouble."""
        oldest, allowed = time.time() - keep.days * 86_400, keep.gigabytes * 1e9
        self._count_new_pictures()
        removed = 0
        while count := self._remove_verdicts(before=oldest):
            removed += count
        self._database.run(
            "DELETE FROM events WHERE who = ? AND what LIKE '% alarm%' AND time < ?", SERVICE, oldest
        )
        # Pictures may use what the verdicts leave. Without the margin, another program could fill the disk.
        excess = max(
            self._picture_bytes + self._database_bytes() - allowed,
            2 * LOW_DISK_BYTES - self._home.free_bytes(),
        )
        while excess > 0 and (freed := self._remove_pictures(excess)):
            excess -= freed
        while self._database_bytes() > allowed and (count := self._remove_verdicts(before=time.time())):
            removed += count
        if removed:
            _record_removal(self._home, removed)
        if self._home.free_bytes() < LOW_DISK_BYTES:
            return "The disk is nearly full. Free some space."
        if excess > 0 and self._picture_bytes + self._database_bytes() > allowed:
            return f"What must be kept takes more than {keep.gigabytes:g} GB. Raise 'keep: gigabytes'."
        return None

    def _count_new_pictures(self) -> None:
        added, newest = self._database.run(
            "SELECT total(bytes), max(id) FROM verdicts INDEXED BY verdicts_with_file "
            "WHERE file IS NOT NULL AND id > ?",
            self._counted,
        ).fetchone()
        self._picture_bytes, self._counted = self._picture_bytes + int(added), newest or self._counted

    def _database_bytes(self) -> int:
        """Freed pages are used again, so the file stops growing."""
        pages, free, size = (
            self._database.run(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * size)

    def _remove_verdicts(self, *, before: float) -> int:
        published = self._database.setting(PUBLISHED)
        oldest = self._database.rows(
            f"SELECT id, time, file, bytes FROM verdicts WHERE {_FREE} AND id BETWEEN ? AND ? "  # noqa: S608
            "ORDER BY id LIMIT ?",
            *(self._verdicts_from, MAX_ID if published is None else published, _AT_ONCE),
        )
        self._verdicts_from = oldest[0]["id"] if oldest else self._verdicts_from
        return self._remove("DELETE FROM verdicts", [row for row in oldest if row["time"] < before])

    def _remove_pictures(self, wanted: float) -> int:
        oldest = self._database.rows(
            "SELECT id, file, bytes FROM verdicts INDEXED BY verdicts_with_file "  # noqa: S608
            f"WHERE file IS NOT NULL AND {_FREE} AND id >= ? ORDER BY id LIMIT ?",
            *(self._pictures_from, _AT_ONCE),
        )
        self._pictures_from = oldest[0]["id"] if oldest else self._pictures_from
        freed, chosen = 0, []
        for row in oldest:
            if freed < wanted:
                freed += row["bytes"]
                chosen.append(row)
        self._remove("UPDATE verdicts SET file = NULL", chosen)
        return freed

    def _remove(self, change: str, rows: list[dict[str, Any]]) -> int:
        """Change those that are still free, as a label may have come meanwhile, and delete their pictures."""
        if not rows:
            return 0
        started, by_id = time.monotonic(), {row["id"]: row for row in rows}
        statement = f"{change} WHERE {_FREE} AND id IN ({', '.join('?' * len(rows))}) RETURNING id"
        gone = [by_id[row["id"]] for row in self._database.rows(statement, *by_id)]
        time.sleep(time.monotonic() - started)  # a verdict that waited gets its turn
        for row in gone:
            if row["file"]:
                remove_picture(self._home, row["file"])
                self._picture_bytes -= row["bytes"] * (row["id"] <= self._counted)
        return len(gone)


def _record_removal(home: LineHome, count: int) -> None:
    """One entry a day explains the gaps to an auditor."""
    today = home.database.run(
        "UPDATE events SET detail = detail + ? WHERE what = 'removed old verdicts' AND time > ?",
        *(count, time.time() - 86_400),
    )
    if not today.rowcount:
        home.record(SERVICE, "", "removed old verdicts", str(count))


def remove_strays(home: LineHome) -> None:
    """Remove the folders of past hours that no verdict points into, with what a crash left in them."""
    query = "SELECT DISTINCT substr(file, ?, ?) FROM verdicts WHERE file IS NOT NULL"
    recent = folder_of_hour(time.time() - 3600)
    used = {hour for (hour,) in home.database.run(query, len(RECENT) + 2, len(recent))}
    for folder in (home.folder / RECENT).glob("*"):
        if folder.name < recent and folder.name not in used:
            shutil.rmtree(folder, ignore_errors=True)
