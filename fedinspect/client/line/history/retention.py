"""Bounds the disk. What awaits a label, carries one, or has yet to reach the broker, stays."""

import shutil
import time
from collections.abc import Sequence

from fedinspect.client.line.history.pictures import RECENT, folder_of_hour, remove_picture
from fedinspect.client.line.history.verdicts import MAX_ID
from fedinspect.client.line.home import SERVICE, LineHome
from fedinspect.client.line.settings import Keeping
from fedinspect.home import LOW_DISK_BYTES

PUBLISHED = "published"
"""The setting that holds the last verdict that the broker has, if there is a broker."""
_FREE = "lab IS NULL AND label IS NULL"
_AT_ONCE = 200
"""Few enough that a verdict does not wait long to be written."""


def enforce(home: LineHome, keep: Keeping) -> str | None:
    """Remove old verdicts and alarms; then, for room, pictures before more verdicts. Return any trouble."""
    oldest, allowed = time.time() - keep.days * 86_400, keep.gigabytes * 1e9
    removed = 0
    while count := _remove_verdicts(home, before=oldest):
        removed += count
    home.database.run(
        "DELETE FROM events WHERE who = ? AND what LIKE '% alarm%' AND time < ?", SERVICE, oldest
    )
    # Pictures may use what the verdicts leave. Without the margin, another program could fill the disk.
    excess = max(
        _picture_bytes(home) + _database_bytes(home) - allowed, 2 * LOW_DISK_BYTES - home.free_bytes()
    )
    while excess > 0 and (freed := _remove_pictures(home, excess)):
        excess -= freed
    while _database_bytes(home) > allowed and (count := _remove_verdicts(home, before=time.time())):
        removed += count
    if removed:
        _record_removal(home, removed)
    if home.free_bytes() < LOW_DISK_BYTES:
        return "The disk is nearly full. Free some space."
    if excess > 0 and _picture_bytes(home) + _database_bytes(home) > allowed:
        return f"What must be kept takes more than {keep.gigabytes:g} GB. Raise 'keep: gigabytes'."
    return None


def _picture_bytes(home: LineHome) -> int:
    return int(home.database.run("SELECT total(bytes) FROM verdicts WHERE file IS NOT NULL").fetchone()[0])


def _database_bytes(home: LineHome) -> int:
    """Freed pages are used again, so the file stops growing."""
    pages, free, size = (
        home.database.run(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)


def _marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def _remove_verdicts(home: LineHome, *, before: float) -> int:
    published = home.database.setting(PUBLISHED)
    oldest = home.database.rows(
        f"SELECT id, time FROM verdicts WHERE {_FREE} AND id <= ? ORDER BY id LIMIT ?",  # noqa: S608
        *(MAX_ID if published is None else published, _AT_ONCE),
    )
    ids = [row["id"] for row in oldest if row["time"] < before]
    if not ids:
        return 0
    statement = f"DELETE FROM verdicts WHERE {_FREE} AND id IN ({_marks(ids)}) RETURNING file"  # noqa: S608
    gone = home.database.rows(statement, *ids)
    for row in gone:
        if row["file"]:
            remove_picture(home, row["file"])
    return len(gone)


def _remove_pictures(home: LineHome, wanted: float) -> int:
    oldest = home.database.rows(
        "SELECT id, file, bytes FROM verdicts INDEXED BY verdicts_with_file "  # noqa: S608
        f"WHERE file IS NOT NULL AND {_FREE} ORDER BY id LIMIT ?",
        _AT_ONCE,
    )
    freed, files = 0, {}
    for row in oldest:
        if freed < wanted:
            freed, files[row["id"]] = freed + row["bytes"], row["file"]
    # The condition is asked again: a label may have come meanwhile.
    statement = f"UPDATE verdicts SET file = NULL WHERE {_FREE} AND id IN ({_marks([*files])}) RETURNING id"  # noqa: S608
    for row in home.database.rows(statement, *files):
        remove_picture(home, files[row["id"]])
    return freed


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
