"""gRPC, MQTT and OPC UA, each with a stock client or broker."""

import asyncio
import json
import subprocess
import time

import numpy as np
import pytest
import tritonclient.grpc as triton
from asyncua import Client as PlcClient
from asyncua import ua
from asyncua.crypto.cert_gen import setup_self_signed_certificate
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256
from cryptography.x509.oid import ExtendedKeyUsageOID

from fedinspect.client.line.history import retention, verdicts
from fedinspect.client.line.service import Service
from fedinspect.client.line.settings import Keeping
from fedinspect.client.line.station import Part
from fedinspect.web.certificates import Authority
from tests.rig.federation import until
from tests.rig.line import (
    MOSQUITTO,
    Plc,
    broker,
    camera,
    free_port,
    picture,
    pixels,
    serving,
    subscriber,
    tensor,
)

TOKEN = "a-token-of-enough-characters"
needs_broker = pytest.mark.skipif(not MOSQUITTO, reason="Mosquitto is not installed")


def test_tritonclient_inspects_files_pixels_and_batches(tmp_path):
    with (
        serving(tmp_path, grpc_port=0) as client,
        triton.InferenceServerClient(client.service.addresses["gRPC"]) as stock,
    ):
        assert (stock.is_server_live(), stock.is_server_ready(), stock.get_server_metadata().name) == (
            True,
            True,
            "fedinspect",
        )
        assert (stock.is_model_ready("press"), stock.is_model_ready("other")) == (True, False)
        about = stock.get_model_metadata("press")
        assert [(one.name, one.datatype) for one in about.inputs] == [("image", "BYTES")]

        one = stock.infer(
            "press", [tensor("image", pixels(150))], request_id="A", model_version=about.versions[0]
        )
        assert [output.name for output in one.get_response().outputs] == [
            output.name for output in about.outputs
        ]
        assert json.loads(one.as_numpy("json")[0])["detections"][0]["class"] == "rust"
        inputs = [tensor("image", [picture(), b"broken"]), tensor("part_id", ["B", "C"])]
        two = stock.infer(
            "press", inputs, outputs=[triton.InferRequestedOutput(name) for name in ("verdict", "score")]
        )
        assert (two.as_numpy("verdict").tolist(), np.isnan(two.as_numpy("score")).tolist()) == (
            [b"ok", b"error"],
            [False, True],
        )
        assert [(v["part_id"], v["verdict"]) for v in client.verdicts()] == [
            ("A", "nok"),
            ("B", "ok"),
            ("C", "error"),
        ]

        for model, given, status in (
            ("other", tensor("image", pixels()), "NOT_FOUND"),
            ("press", tensor("photo", pixels()), "INVALID_ARGUMENT"),
            ("press", tensor("image", pixels().astype(np.float32)), "INVALID_ARGUMENT"),
            ("press", tensor("image", pixels()).set_shape([10**9, 10**9, 3]), "INVALID_ARGUMENT"),
            ("press", tensor("image", [b"x"] * 65), "INVALID_ARGUMENT"),
        ):
            with pytest.raises(triton.InferenceServerException, match=status):
                stock.infer(model, [given])


def test_secured_grpc_takes_only_tls_and_tokens(tmp_path):
    with serving(tmp_path, grpc_port=0, secure=True, token=TOKEN) as client:
        address, inputs = client.service.addresses["gRPC"], [tensor("image", [picture()])]
        stock = triton.InferenceServerClient(
            address, ssl=True, root_certificates=client.home.keys / "authority.crt"
        )
        assert stock.infer("press", inputs, headers={"authorization": f"Bearer {TOKEN}"}).as_numpy(
            "verdict"
        ) == [b"ok"]
        for headers in ({}, {"authorization": "Bearer guess"}):
            with pytest.raises(triton.InferenceServerException, match="UNAUTHENTICATED"):
                stock.infer("press", inputs, headers=headers)
        with pytest.raises(triton.InferenceServerException, match="UNAVAILABLE"):
            triton.InferenceServerClient(address).is_server_live()


def part_ids(heard):
    return list(
        dict.fromkeys(
            json.loads(text)["part_id"] for topic, text in heard if topic == "fedinspect/press/verdict"
        )
    )


@needs_broker
def test_verdicts_wait_for_the_broker_across_outages_restarts_and_retention(tmp_path):
    port, heard = free_port(), []
    lasting = f"allow_anonymous true\npersistence true\npersistence_location {tmp_path}/"
    settings = {"mqtt": {"url": f"mqtt://127.0.0.1:{port}"}}

    def listening():
        return subscriber(port, lambda *message: heard.append(message), session="mes")

    with serving(tmp_path, {"lab_budget": 0}, **settings) as client:
        client.inspect(picture(), "before")
        until(lambda: client.alarms() == ["mqtt"])
    with broker(tmp_path, port, lasting), listening():
        pass
    with serving(tmp_path, {"lab_budget": 0}, **settings) as client:
        with broker(tmp_path, port, lasting), listening():
            client.inspect(picture(), "during")
            until(lambda: part_ids(heard) == ["before", "during"])
        for number in range(120):
            client.inspect(picture(), str(number))
        retention.Retention(client.home).enforce(Keeping(days=1e-9))
        with broker(tmp_path, port, lasting), listening():
            until(lambda: len(part_ids(heard)) == 122 and not client.alarms())
            assert part_ids(heard)[2:] == list(map(str, range(120)))
            client.service.stop()
            until(lambda: heard[-1] == ("fedinspect/status", "offline"))


@needs_broker
def test_a_broker_with_tls_and_passwords_gets_what_it_first_refused(tmp_path):
    port, heard, pem = free_port(), [], Authority(tmp_path).server_file([])
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "passwords", "line", TOKEN], check=True)
    (tmp_path / "secret").write_text(f"{TOKEN}\r\n")
    lines = f"certfile {pem}\nkeyfile {pem}\npassword_file {tmp_path}/passwords\nacl_file {tmp_path}/rights"
    mqtt = {
        "url": f"mqtts://127.0.0.1:{port}",
        "user": "line",
        "password_file": "secret",
        "ca": "authority.crt",
    }

    def prepare(subscribing):
        subscribing.tls_set(tmp_path / "authority.crt")
        subscribing.username_pw_set("line", TOKEN)

    (tmp_path / "rights").write_text("user line\ntopic read #\n")
    with broker(tmp_path, port, lines), serving(tmp_path, mqtt=mqtt) as client:
        client.inspect(picture(), "refused")
        until(lambda: "Not authorized" in client.get("/v1/alarms").text)
    (tmp_path / "rights").write_text("user line\ntopic #\n")
    with (
        broker(tmp_path, port, lines),
        subscriber(port, lambda *m: heard.append(m), prepare),
        serving(tmp_path, mqtt=mqtt),
    ):
        until(lambda: part_ids(heard) == ["refused"])


@needs_broker
def test_what_a_folder_held_at_the_first_start_is_published(tmp_path, monkeypatch):
    def slowly(service, opened):
        cameras = open_sources(service, opened)
        until(lambda: verdicts.last_id(service.line.home))
        return cameras

    open_sources, port, heard = Service._open_sources, free_port(), []
    monkeypatch.setattr(Service, "_open_sources", slowly)
    (tmp_path / "early.png").write_bytes(picture())
    with (
        broker(tmp_path, port),
        subscriber(port, lambda *message: heard.append(message)),
        serving(tmp_path, {"source": "early.png", "settle": 0.01}, mqtt={"url": f"mqtt://127.0.0.1:{port}"}),
    ):
        until(lambda: part_ids(heard) == ["early"])


@needs_broker
def test_one_refused_station_does_not_flood_the_broker_with_the_others(tmp_path):
    port, heard, stations = free_port(), [], {name: {"release": "current"} for name in ("press", "oven")}
    (tmp_path / "acl").write_text("topic deny fedinspect/oven/#\ntopic #\n")
    with (
        broker(tmp_path, port, f"allow_anonymous true\nacl_file {tmp_path / 'acl'}"),
        subscriber(port, lambda *message: heard.append(message)),
        serving(tmp_path, stations=stations, mqtt={"url": f"mqtt://127.0.0.1:{port}"}) as client,
    ):
        client.inspect(picture(), "refused", "oven")
        until(lambda: client.alarms() == ["mqtt"])
        client.inspect(picture(), "behind it")
        for kind in ("drift", "update"):  # each is told before a retry
            client.line.alarms.set("elsewhere", kind, "a mark")
            until(lambda: any(kind in text for topic, text in heard if topic.endswith("alarms")))  # noqa: B023
        assert part_ids(heard) == []


def test_a_plc_gets_each_parts_verdict_by_handshake(tmp_path):
    async def cycle(client):
        async with PlcClient(client.service.addresses["OPC UA"]) as connection:
            plc = Plc(connection, "press")
            assert await plc.cycle(PartId="A") == (1, "ok")
            assert await plc.cycle(PartId="B", Image=picture(150)) == (2, "nok")
            assert await plc.cycle(PartId="C") == (1, "ok")  # not by the picture before
            assert await plc.read("Verdict") == 0
            with pytest.raises(ua.UaStatusCodeError):
                await plc.write(VerdictText="ok")

            plc = Plc(connection, "oven")
            sending = asyncio.create_task(asyncio.to_thread(client.inspect, picture(150), "D", "oven"))
            assert await plc.cycle(PartId="D") == (2, "nok")
            await sending
            assert await plc.cycle(PartId="") == (4, "error")

    with camera() as shown:
        stations = {
            "press": {"release": "current", "source": shown.url, "trigger": "plc", "deadline": 60},
            "oven": {"release": "current", "deadline": 60},
        }
        with serving(tmp_path, opcua_port=0, stations=stations) as client:
            asyncio.run(cycle(client))
            assert [(v["part_id"], v["via"]) for v in client.verdicts(station="press")] == [
                (n, "opcua") for n in "ABC"
            ]


def test_a_plc_gets_neither_a_late_verdict_nor_the_better_of_two(tmp_path):
    async def cycle(client):
        def send(*rusts):
            for rust in rusts:
                client.line.station("press").inspect(Part(picture(rust), "A", arrived=time.monotonic() + 60))

        async with PlcClient(client.service.addresses["OPC UA"]) as connection:
            plc = Plc(connection, "press")
            send(150, 0)
            assert await plc.cycle(PartId="A") == (2, "nok")
            assert await plc.cycle(PartId="A") == (4, "error")
            send(0)  # too late, and the next part has the same carrier
            assert await plc.cycle(PartId="A") == (4, "error")
            send(0)
            assert await plc.cycle(PartId="A") == (1, "ok")

    with serving(tmp_path, {"deadline": 0.5}, opcua_port=0) as client:
        asyncio.run(cycle(client))


def test_secured_opc_ua_takes_only_encryption_and_tokens(tmp_path):
    key, certificate = tmp_path / "plc.pem", tmp_path / "plc.der"

    async def cycle(client, password, *, encrypted=True):
        connection = PlcClient(client.service.addresses["OPC UA"], timeout=60)
        connection.set_user("admin")
        connection.set_password(password)
        await setup_self_signed_certificate(
            key, certificate, connection.application_uri, "plc", [ExtendedKeyUsageOID.CLIENT_AUTH], {}
        )
        if encrypted:
            await connection.set_security(
                SecurityPolicyBasic256Sha256,
                certificate,
                key,
                server_certificate=client.home.keys / "opcua.der",
            )
        async with connection:
            return await Plc(connection, "press").cycle(Image=picture())

    with serving(tmp_path, opcua_port=0, secure=True, token=TOKEN) as client:
        assert asyncio.run(cycle(client, TOKEN)) == (1, "ok")
        for attempt in (cycle(client, "guess"), cycle(client, TOKEN, encrypted=False)):
            with pytest.raises(ua.UaError):
                asyncio.run(attempt)
