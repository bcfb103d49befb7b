"""Times as people read them."""

import time
from datetime import datetime


def when(moment: float | None) -> str:
    """Return a Unix time as seconds from now if it is close, and else in local time."""
    if moment is None:
        return "never"
    ahead = moment - time.time()
    if abs(ahead) < 120:
        return f"in {ahead:.0f} s" if ahead > 0 else f"{abs(ahead):.0f} s ago"
    return datetime.fromtimestamp(moment).astimezone().strftime("%Y-%m-%d %H:%M %Z")
