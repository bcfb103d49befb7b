"""One station: admits a part, judges it within the deadline, and stores the verdict before giving it."""

import hashlib
import json
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from fedinspect.client.line.alarms import Alarms
from fedinspect.client.line.history import pictures, verdicts
from fedinspect.client.line.history.verdicts import Record
from fedinspect.client.line.home import LineHome
from fedinspect.client.line.lab import Lab
from fedinspect.client.line.metrics import Meters
from fedinspect.client.line.settings import StationSettings
from fedinspect.client.sampling import Policy
from fedinspect.errors import UserError
from fedinspect.progress import log
from fedinspect.shared_models.inspection import Inspection, Inspector, Row, Verdict

MAX_INPUT_BYTES = 64 << 20
MAX_ROW_BYTES = 1 << 20
MAX_PART_ID = 200
TOO_LARGE = (
    f"the input is larger than the limit of {MAX_INPUT_BYTES >> 20} MB, or {MAX_ROW_BYTES >> 20} MB for a row"
)
_MODEL_THREADS = 2
"""One decodes while the other's graph runs."""


class UnavailableError(UserError):
    """The part has no verdict, and may be sent again."""


class OverloadedError(UnavailableError):
    """Refused at once, since it could not be judged in time."""


@dataclass(frozen=True)
class Part:
    content: bytes | Row
    """An image file's bytes, or production parameters, which may come as JSON."""
    id: str = ""
    via: str = "python"
    fault: str = ""
    """Why it cannot be judged, where its source already knows."""
    arrived: float = field(default_factory=time.monotonic)
    sha256: Callable[[], str] | None = None
    """Returns the hash of the bytes, where its source needs that too."""


def judged(inspector: Inspector, content: bytes | Row, threshold: float | None) -> Inspection:
    """A station's threshold replaces the release's, and with it the band of doubt around it."""
    answer = inspector.inspect(content)
    if threshold is None or answer.score is None:
        return answer
    if answer.score >= threshold:
        return replace(answer, verdict=Verdict.NOK, reason=answer.reason or "above the station's threshold")
    if answer.novel:
        return replace(answer, verdict=Verdict.OK if answer.verdict == Verdict.OK else Verdict.UNSURE)
    return replace(answer, verdict=Verdict.OK, reason="")


@dataclass(frozen=True)
class Plumbing:
    """What all stations share."""

    home: LineHome
    alarms: Alarms
    meters: Meters = field(default_factory=Meters)
    writing: threading.Lock = field(default_factory=threading.Lock)
    """Threads queue here, since SQLite's own way of waiting is to sleep."""
    listeners: list[Callable[[], None]] = field(default_factory=list)
    """Told after each stored verdict."""


class Station:
    def __init__(self, name: str, settings: StationSettings, plumbing: Plumbing) -> None:
        self.name, self.settings, self._plumbing, self._home = name, settings, plumbing, plumbing.home
        self.key: str | None = None
        self.inspector: Inspector | None = None
        self.lab: Lab | None = None
        self._models = ThreadPoolExecutor(_MODEL_THREADS, f"{name}-model")
        self._admitting, self._in_hand, self._pace, self._last_arrival = threading.Lock(), 0, 0.0, 0.0

    def take_up(self, key: str, inspector: Inspector) -> None:
        """Swap in a loaded release. Parts in hand finish with the one that they began with."""
        if (self.settings.threshold or 0) > 1 and inspector.usecase.task != "anomaly":
            raise UserError(
                f"The scores at '{self.name}' go up to 1, so a threshold of {self.settings.threshold:g} "
                "would pass every part. Lower it."
            )
        lab = Lab(self._home, self.name, Policy(budget=self.settings.lab_budget), inspector)
        lab.recall()  # the bulk of it, while parts go on being stored
        with self._plumbing.writing:
            lab.recall()
            self.key, self.inspector, self.lab = key, inspector, lab
        log.info("%s inspects with %s.", self.name, inspector.release.name)

    @property
    def is_busy(self) -> bool:
        return time.monotonic() - self._last_arrival < 1

    def require_room(self) -> None:
        waiting = max(0, self._in_hand + 1 - _MODEL_THREADS)
        late = waiting and (self._in_hand + 1) * self._pace / _MODEL_THREADS > self.settings.deadline
        if late or self._in_hand >= self.settings.queue:
            self._plumbing.meters.refusals.labels(self.name).inc()
            raise OverloadedError(
                f"The station '{self.name}' is overloaded. Send the part again in a moment."
            )

    @contextmanager
    def admitted(self) -> Iterator[None]:
        with self._admitting:
            self.require_room()
            self._in_hand, self._last_arrival = self._in_hand + 1, time.monotonic()
        try:
            yield
        finally:
            with self._admitting:
                self._in_hand -= 1

    def inspect(self, part: Part, along: Callable[[], object] | None = None) -> Record:
        """Return the stored verdict. What `along` writes is stored with it, or not at all."""
        if len(part.id) > MAX_PART_ID or not part.id.isprintable():
            raise UserError(f"A part id is up to {MAX_PART_ID} printable characters.")
        if self.settings.conformity:
            part = replace(
                part, fault="this station checks whole units; send their views to /v1/units/inspect"
            )
        with self.admitted():
            inspector, work = self.inspector, None
            most = MAX_ROW_BYTES if inspector and inspector.takes == "row" else MAX_INPUT_BYTES
            if isinstance(part.content, bytes) and len(part.content) > most:
                part = replace(part, fault=TOO_LARGE)
            if inspector and not part.fault:
                work = self._models.submit(self._judge, inspector, part.content)
            kept = self._keep_input(part, inspector)  # while the model runs
            answer, model_seconds = self._answer(part, inspector, work)
            record = self._store(part, inspector, answer, kept, along)
        self._plumbing.meters.count(record, time.monotonic() - part.arrived, model_seconds)
        for listener in self._plumbing.listeners:
            listener()
        return record | {"model_ms": round(1000 * model_seconds, 2)}

    def _judge(self, inspector: Inspector, content: bytes | Row) -> tuple[Inspection, float]:
        started = time.monotonic()
        try:
            answer = judged(inspector, content, self.settings.threshold)
        except Exception as error:  # the part still needs its verdict
            log.exception("The model failed at %s.", self.name)
            answer = inspector.failure(f"the model failed: {error!r:.200}")
        seconds = time.monotonic() - started
        self._pace += 0.2 * (seconds - self._pace)
        return answer, seconds

    def _answer(
        self, part: Part, inspector: Inspector | None, work: Future[tuple[Inspection, float]] | None
    ) -> tuple[Inspection, float]:
        if inspector is None:
            return Inspection(Verdict.ERROR, None, "the station has no approved release"), 0
        if work is None:
            return inspector.failure(part.fault), 0
        with suppress(TimeoutError):
            if (left := part.arrived + self.settings.deadline - time.monotonic()) > 0:
                return work.result(left)
        work.cancel()
        return inspector.failure(f"no verdict within the deadline of {self.settings.deadline:g} s"), 0

    def _keep_input(self, part: Part, inspector: Inspector | None) -> dict[str, Any]:
        content, columns = part.content, dict[str, Any](bytes=0)
        if not isinstance(content, bytes):
            content = json.dumps(dict(content), sort_keys=True, default=str).encode()
        if not isinstance(part.content, bytes) or (inspector and inspector.takes == "row"):
            with suppress(ValueError, RecursionError):
                if len(content) <= MAX_ROW_BYTES and isinstance(row := json.loads(content), dict):
                    flat = {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in row.items()}
                    columns["parameters"] = json.dumps(flat)
        elif 0 < len(content) <= MAX_INPUT_BYTES:
            try:
                columns |= {"file": pictures.keep_picture(self._home, content), "bytes": len(content)}
            except OSError as error:
                self._plumbing.alarms.set("", "storage", f"Pictures cannot be kept: {error.strerror}.")
        return columns | {
            "input_sha256": part.sha256() if part.sha256 else hashlib.sha256(content).hexdigest()
        }

    def _store(
        self,
        part: Part,
        inspector: Inspector | None,
        answer: Inspection,
        columns: dict[str, Any],
        along: Callable[[], object] | None,
    ) -> Record:
        if answer.heatmaps and "file" in columns:
            with suppress(OSError):
                columns["bytes"] += pictures.keep_heatmaps(self._home, columns["file"], answer.heatmaps)
        columns |= {
            "station": self.name,
            "part_id": part.id.strip() or f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}",
            "via": part.via,
            "verdict": answer.verdict.value,
            "score": answer.score,
            "reason": answer.reason.encode(errors="replace").decode(),
            "findings": json.dumps(answer.findings),
            "features": None if answer.features is None else answer.features.tobytes(),
        }
        if inspector:
            threshold = inspector.threshold if self.settings.threshold is None else self.settings.threshold
            columns |= {
                "usecase": inspector.usecase.id,
                "release": inspector.release.name,
                "threshold": threshold,
            }
        try:
            with self._plumbing.writing, self._home.database.transaction():
                if self.lab:
                    # During a swap, the new release's sampler can only count a part of the old one.
                    choice = self.lab.decide(
                        answer if inspector is self.inspector else Inspection(answer.verdict, None)
                    )
                    columns |= {"lab": choice.why and choice.why.value, "chance": choice.chance}
                columns["time"] = time.time()
                columns["id"] = verdicts.store(self._home, columns)
                if along:
                    along()
        except sqlite3.OperationalError as error:
            if "file" in columns:
                pictures.remove_picture(self._home, columns["file"])
            message = f"Verdicts cannot be stored, so none is given: {error}."
            self._plumbing.alarms.set("", "storage", message)
            raise UnavailableError(message) from error
        return verdicts.public(columns)
