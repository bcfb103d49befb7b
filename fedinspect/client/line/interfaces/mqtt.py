"""Publishes each verdict at least once, in order. The history is the queue, so a crash loses none."""

import json
import socket
import ssl
import threading
import time
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from fedinspect.client.line.history import verdicts
from fedinspect.client.line.history.retention import PUBLISHED
from fedinspect.client.line.settings import Broker
from fedinspect.client.line.stations import Line
from fedinspect.errors import UserError

_AT_ONCE = 100


def _tls(broker: Broker) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=broker.ca)
        if broker.client:
            context.load_cert_chain(broker.client.certificate, broker.client.key, password="")
    except OSError as error:
        raise UserError(f"The broker's 'ca' or 'client' is not a readable PEM file: {error}") from error
    return context


class Publisher:
    """Speaks MQTT 5, in which a broker says so when it refuses a message."""

    def __init__(self, line: Line, broker: Broker) -> None:
        self._line, self._broker, self._database = line, broker, line.home.database
        if self._database.setting(PUBLISHED) is None:
            self._database.set(**{PUBLISHED: verdicts.last_id(line.home)})
        self._published = self._saved = self._database.setting(PUBLISHED)
        self._saved_at, self._alarms_told, self._at_once = 0.0, "", _AT_ONCE
        self._news, self._answering = threading.Event(), threading.Condition()
        self._answers: dict[int, ReasonCode] = {}
        line.plumbing.listeners.append(self._news.set)

        url = urlsplit(broker.url)
        self._client = client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        client.on_connect, client.on_publish = self._connected, self._answered
        client.on_connect_fail = client.on_disconnect = lambda *_: self._lost("cannot be reached")
        client.reconnect_delay_set(1, 5)
        client.will_set(f"{broker.topic}/status", "offline", qos=1, retain=True)
        if broker.user:
            file = broker.password_file
            password = file.read_text("utf-8-sig").rstrip("\r\n") if file else None
            client.username_pw_set(broker.user, password)
        if url.scheme == "mqtts":
            client.tls_set_context(_tls(broker))
        client.connect_async(url.hostname or "", url.port or (8883 if url.scheme == "mqtts" else 1883), 15)
        client.loop_start()
        line.repeat(self._publish, 0, ("", "mqtt"))

    def _lost(self, how: str) -> None:
        if not self._line.stopping.is_set():
            self._line.alarms.set(
                "", "mqtt", f"The broker {self._broker.url} {how}. Verdicts are kept for it."
            )

    def _connected(
        self, client: Client, _data: Any, _flags: Any, reason: ReasonCode, _properties: Any
    ) -> None:
        if reason.is_failure:
            self._lost(f"refuses the line ({reason})")
            return
        if isinstance(connection := client.socket(), socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._line.alarms.set("", "mqtt", None)
        self._alarms_told = ""
        self._news.set()

    def _answered(
        self, _client: Client, _data: Any, number: int, reason: ReasonCode, _properties: Any
    ) -> None:
        with self._answering:
            self._answers[number] = reason
            self._answering.notify()

    def _deliver(self, messages: list[tuple[str, str]], *, retain: bool = False) -> list[ReasonCode]:
        """Return the broker's answers, after however long an outage; none if the line stops first."""
        numbers = [
            self._client.publish(f"{self._broker.topic}/{topic}", text, qos=1, retain=retain).mid
            for topic, text in messages
        ]
        with self._answering:
            while not self._answering.wait_for(lambda: self._answers.keys() >= set(numbers), 0.5):
                if self._line.stopping.is_set():
                    return []
            return [self._answers.pop(number) for number in numbers]

    def _publish(self) -> None:
        self._news.wait(0.5)
        self._news.clear()
        if not self._client.is_connected():
            return
        if (alarms := json.dumps(self._line.alarms.standing())) != self._alarms_told:
            self._alarms_told = alarms
            self._deliver([("status", "online"), ("alarms", alarms)], retain=True)
        rows = self._database.rows(
            "SELECT * FROM verdicts WHERE id > ? ORDER BY id LIMIT ?", self._published, self._at_once
        )
        answers = self._deliver(
            [(f"{row['station']}/verdict", json.dumps(verdicts.public(row))) for row in rows]
        )
        for row, answer in zip(rows, answers, strict=False):
            if answer.is_failure:
                self._at_once = 1  # else each retry would repeat the other stations' verdicts
                raise UserError(
                    f"The broker refuses the verdicts of {row['station']} ({answer}). They are kept."
                )
            self._published = row["id"]
        if len(rows) == self._at_once:
            self._at_once = _AT_ONCE
            self._news.set()
        if time.monotonic() - self._saved_at > 1:
            self._save()

    def _save(self) -> None:
        if (published := self._published) != self._saved:
            with self._line.plumbing.writing:
                self._database.set(**{PUBLISHED: published})
            self._saved, self._saved_at = published, time.monotonic()

    def close(self) -> None:
        self._save()
        # This reason has the broker publish the will.
        self._client.disconnect(ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message"))
        self._client.loop_stop()
