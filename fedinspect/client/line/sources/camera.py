"""A live camera. Frames that nobody asks for are dropped, so that what is judged is never stale."""

import threading
import time
from concurrent.futures import Future
from contextlib import closing, suppress
from queue import Empty, SimpleQueue

from fedinspect.client.line.station import Part, Station, UnavailableError
from fedinspect.client.line.stations import Line
from fedinspect.datasets.video import Frame, Stream


class Camera:
    def __init__(self, line: Line, station: Station) -> None:
        self._line, self._station, self._next = line, station, 0.0
        self._wishes: SimpleQueue[Future[Frame]] = SimpleQueue()
        self._live = threading.Event()
        line.repeat(self._read, 0.5, (station.name, "source"))
        if station.settings.trigger == "timer":
            line.repeat(self._inspect_on_time, 0)

    def _read(self) -> None:
        settings = self._station.settings
        with closing(Stream(settings.source or "")) as stream:
            while not self._line.stopping.is_set() and stream.advance():
                self._live.set()
                self._line.alarms.set(self._station.name, "source", None)
                with suppress(Empty):
                    wish = self._wishes.get_nowait()
                    while not wish.set_running_or_notify_cancel():
                        wish = self._wishes.get_nowait()
                    if (frame := stream.frame()) is not None:
                        wish.set_result(frame)
        self._live.clear()
        if not self._line.stopping.is_set():
            self._line.alarms.set(
                self._station.name, "source", f"The camera {settings.public()['source']} sends no pictures."
            )

    def part(self, part_id: str, via: str) -> Part:
        """Return the next frame to arrive, or a part that says why none did."""
        arrived, wish = time.monotonic(), Future[Frame]()
        if self._live.wait(self._station.settings.deadline):
            self._wishes.put(wish)
            with suppress(TimeoutError):
                frame = wish.result(arrived + self._station.settings.deadline - time.monotonic())
                return Part(frame.jpeg(), part_id, via, arrived=arrived)
            wish.cancel()
        return Part(b"", part_id, via, "the camera sent no picture", arrived)

    def _inspect_on_time(self) -> None:
        """A camera that is away is an alarm, and no stream of verdicts."""
        if self._line.stopping.wait(self._next - time.monotonic()) or not self._live.wait(0.5):
            return
        self._next = time.monotonic() + self._station.settings.every
        part = self.part("", "camera")
        if self._station.inspector and not self._line.stopping.is_set():
            with suppress(UnavailableError):
                self._station.inspect(part)
