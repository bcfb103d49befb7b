"""Bounds on how often someone may ask."""

import time

_MOST_TRACKED = 10_000


class RateLimit:
    """A token bucket for each asker. Used by one thread at a time."""

    def __init__(self, *, burst: float, a_second: float) -> None:
        self._burst, self._a_second = burst, a_second
        self._buckets: dict[str, tuple[float, float]] = {}

    def _tokens(self, asker: str) -> float:
        tokens, since = self._buckets.get(asker, (self._burst, 0.0))
        return min(self._burst, tokens + (time.monotonic() - since) * self._a_second)

    def is_spent(self, asker: str) -> bool:
        return self._tokens(asker) < 1

    def spend(self, asker: str) -> bool:
        """Count a request, and tell whether it is within the limit."""
        tokens = self._tokens(asker)
        self._buckets.pop(asker, None)
        self._buckets[asker] = (tokens - (tokens >= 1), time.monotonic())
        if len(self._buckets) > _MOST_TRACKED:
            del self._buckets[next(iter(self._buckets))]
        return tokens >= 1
