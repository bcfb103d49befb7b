"""Whether a file's own format proves that it has been written to its end."""

import json
from contextlib import suppress

import numpy as np

from fedinspect.client.line.station import MAX_ROW_BYTES

_HOLE = bytes(512)
"""A copy may set the size first, and fill in the blocks in any order."""
_MOST_SEGMENTS = 1000


def _scan_of_jpeg(content: bytes) -> int | None:
    """Return where the picture starts. A thumbnail before it has an end mark of its own."""
    at = 2
    for _ in range(_MOST_SEGMENTS):
        if content.startswith(b"\xff\xda", at):
            return at
        if not content.startswith(b"\xff", at):
            break
        at += 2 + int.from_bytes(content[at + 2 : at + 4])
    return None


def has_unwritten_blocks(content: bytes) -> bool:
    """Black is zeros too, but hardly starts and ends where blocks of the disk do."""
    size, scan = len(_HOLE), (content.startswith(b"\xff\xd8") and _scan_of_jpeg(content)) or 0
    blocks = np.frombuffer(content, np.uint8, len(content) // size * size).reshape(-1, size)[scan // size :]
    empty = blocks.max(axis=1) == 0
    edges = np.flatnonzero(np.diff(empty, prepend=empty[:1]))[int(empty[:1].any()) :]
    return any(
        blocks[start - 1, -4:].any() and blocks[end, :4].any()
        for start, end in zip(edges[::2], edges[1::2], strict=False)
    )


def is_sealed(content: bytes) -> bool:
    """False only means that it cannot be told: a TIFF has no end mark, and black may look unwritten."""
    if content.startswith(b"\xff\xd8"):
        scan = content.endswith(b"\xff\xd9") and _scan_of_jpeg(content)
        return bool(scan) and content.find(_HOLE, scan) < 0
    if content.startswith(b"\x89PNG"):
        return content.endswith(b"IEND\xaeB`\x82") and _HOLE not in content
    if content.startswith(b"BM"):  # a row ends in up to three bytes of padding
        stated = int.from_bytes(content[2:6], "little")
        return stated == len(content) and any(content[-4:]) and _HOLE not in content
    with suppress(ValueError, RecursionError):
        return len(content) <= MAX_ROW_BYTES and isinstance(json.loads(content), dict)
    return False
