"""One station's tags, and the four steps by which a PLC gets a verdict.

The PLC raises `Trigger` while `Ready`; the station sets the verdict and raises `Done`; the PLC raises
`Acknowledge`; the station clears the verdict, and is `Ready` once both of the PLC's tags are low.
Neither side writes the other's flags, so a PLC may write its own in every cycle.
"""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

from asyncua import ua
from asyncua.common.node import Node
from asyncua.server.server import Server

from fedinspect.client.line.history import verdicts
from fedinspect.client.line.history.verdicts import Record
from fedinspect.client.line.sources.camera import Camera
from fedinspect.client.line.station import Part, Station
from fedinspect.client.line.stations import Line
from fedinspect.errors import UserError
from fedinspect.progress import log

CODES = {"": 0, "ok": 1, "nok": 2, "unsure": 3, "error": 4}
_WORST_FIRST = ("nok", "error", "unsure", "ok")
_FROM_THE_PLC = {"Trigger": False, "Acknowledge": False, "PartId": "", "Image": b""}
_NO_RESULT = {"Done": False, "Verdict": 0, "VerdictText": "", "Score": math.nan, "Reason": "", "ToLab": False}
_TYPES = {
    bool: ua.VariantType.Boolean, int: ua.VariantType.Int16, float: ua.VariantType.Double,
    str: ua.VariantType.String, bytes: ua.VariantType.ByteString,
}  # fmt: skip


def _variant(value: object) -> ua.Variant:
    return ua.Variant(value, _TYPES[type(value)])


class Handshake:
    def __init__(
        self, server: Server, namespace: int, line: Line, station: Station, camera: Camera | None
    ) -> None:
        self._server, self._namespace = server, namespace
        self._line, self._station, self._camera = line, station, camera
        self._tags: dict[str, Node] = {}
        self._written, self._risen = asyncio.Event(), set[str]()
        self._levels = {"Trigger": False, "Acknowledge": False}
        self._answered = verdicts.last_id(line.home)
        self._missed: str | None = None
        """The part whose picture did not come for the last trigger."""

    def _id(self, name: str) -> ua.NodeId:
        return ua.NodeId(ua.String(name), ua.Int16(self._namespace))

    async def build(self) -> None:
        name = self._station.name
        self._folder = await self._server.nodes.objects.add_object(
            self._id(name), ua.QualifiedName(name, self._namespace)
        )
        await self._add(_FROM_THE_PLC, writable=True)
        await self._add(_NO_RESULT | {"Ready": False, "Alarm": False, "Heartbeat": 0}, writable=False)
        await self.beat()

    async def _add(self, tags: dict[str, Any], *, writable: bool) -> None:
        for tag in tags.keys() - self._tags.keys():
            place = self._id(f"{self._station.name}.{tag}")
            self._tags[tag] = await self._folder.add_variable(
                place, ua.QualifiedName(tag, self._namespace), _variant(tags[tag])
            )
            await self._tags[tag].set_writable(writable)

    def _parameters(self) -> Mapping[str, str]:
        return self._station.inspector.parameters if self._station.inspector else {}

    async def beat(self) -> None:
        """Call each second. A release that came meanwhile may have brought parameters."""
        blank = {
            f"Parameters.{name}": math.nan if kind == "number" else ""
            for name, kind in self._parameters().items()
        }
        await self._add(blank, writable=True)
        alarmed = any(alarm["station"] in ("", self._station.name) for alarm in self._line.alarms.standing())
        await self._set(Heartbeat=(self._get("Heartbeat") + 1) % 32768, Alarm=alarmed)

    def _get(self, tag: str) -> Any:
        held = self._server.read_attribute_value(self._tags[tag].nodeid).Value
        return held and held.Value

    async def _set(self, **values: object) -> None:
        for tag, value in values.items():
            await self._tags[tag].write_value(_variant(value))

    def notice(self) -> None:
        """Call after each write of a client, so that even a short pulse is seen."""
        for tag, before in self._levels.items():
            self._levels[tag] = bool(self._get(tag))
            if self._levels[tag] and not before:
                self._risen.add(tag)
        self._written.set()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._written.clear()
            await self._written.wait()

    async def run(self) -> None:
        while True:
            await self._until(lambda: not any(self._levels.values()))
            self._risen.clear()
            await self._set(Ready=True)
            await self._until(lambda: "Trigger" in self._risen)
            await self._set(Ready=False)
            given = {tag: self._get(tag) for tag in ("PartId", "Image")}
            row = {
                name: self._get(f"Parameters.{name}")
                for name in self._parameters()
                if f"Parameters.{name}" in self._tags
            }
            record = await asyncio.to_thread(self._verdict, given["PartId"] or "", given["Image"], row)
            self._risen.discard("Acknowledge")
            await self._set(
                Verdict=CODES[record["verdict"]],
                VerdictText=record["verdict"],
                Score=math.nan if record.get("score") is None else float(record["score"]),
                Reason=record["reason"],
                ToLab=bool(record.get("lab")),
                Done=True,
            )
            await self._until(lambda: "Acknowledge" in self._risen)
            await self._set(**_NO_RESULT, Image=b"")  # the next part must not be judged by this one's picture

    def _verdict(self, part_id: str, image: bytes | None, row: dict[str, Any]) -> Record:
        try:
            if image:
                return self._station.inspect(Part(image, part_id, "opcua"))
            if self._camera:
                return self._station.inspect(self._camera.part(part_id, "opcua"))
            if row and not self._station.settings.source:
                measured = {
                    name: None if value == "" or value != value else value for name, value in row.items()
                }
                return self._station.inspect(Part(measured, part_id, "opcua"))
            return self._await_part(part_id)
        except UserError as error:
            return {"verdict": "error", "reason": str(error)}
        except Exception as error:  # the PLC is waiting
            log.exception("A trigger failed at %s.", self._station.name)
            return {"verdict": "error", "reason": repr(error)}

    def _await_part(self, part_id: str) -> Record:
        """The picture comes by another way. Only its part id can tell that it is this part's."""
        ends = time.monotonic() + self._station.settings.deadline

        def unanswered() -> list[dict[str, Any]]:
            rows = verdicts.search(self._line.home, station=self._station.name, part_id=part_id)
            return [row for row in rows if row["id"] > self._answered]

        # Where a PLC uses one id again, a picture that came too late is of the part before.
        if late := part_id == self._missed and unanswered():
            self._answered = late[0]["id"]
        self._missed = None
        while part_id and time.monotonic() < ends:
            if rows := unanswered():
                self._answered = rows[0]["id"]
                return verdicts.public(min(rows, key=lambda row: _WORST_FIRST.index(row["verdict"])))
            time.sleep(0.01)
        self._missed = None if late else part_id or None
        fault = "no picture of this part came in time" if part_id else "the trigger came with no PartId"
        record = self._station.inspect(Part(b"", part_id, "opcua", fault))
        self._answered = record["id"]
        return record
