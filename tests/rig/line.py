"""A line to test against, and a real detector release that needs no training: it finds coloured spots."""

import asyncio
import getpass
import json
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import numpy as np
import onnx
import paho.mqtt.client as mqtt
import yaml
from onnx import helper, numpy_helper

from fedinspect.api import line as api
from fedinspect.datasets.images import encode
from fedinspect.shared_models.release import Manifest, Part, Release
from tests.rig.federation import REPOSITORY, until

CLASSES = {"rust": "defect", "moss": "defect"}


def _graph(classes):
    """Class 0 is how much redder than blue a cell of 8 pixels is, and any other how much greener."""
    weights = np.zeros((4 + classes, 3, 8, 8), np.float32)
    weights[4, 0] = weights[5:, 1] = 1 / 1280
    weights[4:, 2] = -1 / 1280
    constants = {
        "weights": weights,
        "bias": np.array([1.5] * 4 + [-5] * classes, np.float32),
        "flat": np.array([1, 4 + classes, 64]),
        "sizes": np.array([4, classes]),
    }
    nodes = [
        helper.make_node("Cast", ["pixels"], ["numbers"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Transpose", ["numbers"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["planes", "weights", "bias"], ["cells"], strides=[8, 8]),
        helper.make_node("Reshape", ["cells", "flat"], ["anchors"]),
        helper.make_node("Split", ["anchors", "sizes"], ["distances", "logits"], axis=1),
    ]
    graph = helper.make_graph(
        nodes,
        "spots",
        [helper.make_tensor_value_info("pixels", onnx.TensorProto.UINT8, [1, 64, 64, 3])],
        [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
            for name in ("distances", "logits")
        ],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def spot_release(folder, version=1, threshold=0.5, graph=None, classes=CLASSES):
    graph = graph or _graph(len(classes))
    fields = json.loads((REPOSITORY / "tests/stored/manifest-1.json").read_text()) | {
        "usecase": {"id": "spots", "task": "detection", "classes": classes},
        "version": version,
        "inference": {"image_size": [64, 64], "thresholds": [threshold] * len(classes)},
        "parts": {"model.onnx": Part.of(graph)},
    }
    return Release.write(Path(folder), Manifest.model_validate(fields), {"model.onnx": graph})


def pixels(rust=0, seed=0):
    """A grey part of 128 pixels. Its spot is found from a `rust` of 100, with certainty at 150."""
    part = np.random.default_rng(seed).integers(60, 100, (128, 128, 1), np.uint8).repeat(3, axis=2)
    part[48:64, 32:48, 0] += rust
    return part


def picture(rust=0, seed=0, suffix=".png"):
    return encode(pixels(rust, seed), suffix)


def point(link, release):
    """Swap a link in one step, as an installer does."""
    link.with_name("next").symlink_to(release.folder)
    link.with_name("next").replace(link)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def stations_file(folder, station=None, **settings):
    """The station 'press' follows the link `current`, at first to a spot release."""
    if not (folder / "current").exists():
        point(folder / "current", spot_release(folder / "v1"))
    content = {"port": 0, "stations": {"press": {"release": "current", **(station or {})}}} | settings
    (folder / "stations.yaml").write_text(yaml.safe_dump(content))
    return folder / "stations.yaml"


class Client(httpx.Client):
    def __init__(self, url, **options):
        super().__init__(base_url=url, trust_env=False, timeout=60, **options)

    def inspect(self, content, part_id="", station="press"):
        answer = self.post(f"/v1/stations/{station}/inspect", content=content, params={"part_id": part_id})
        return answer.raise_for_status().json()

    def label(self, result, **fields):
        return self.post("/v1/labels", json={"result": result, "by": "lab", **fields})

    def verdicts(self, **asked):
        return self.get("/v1/verdicts", params={"limit": 1000, **asked}).json()[::-1]

    def station(self):
        return self.get("/v1/stations").json()[0]

    def alarms(self):
        return self.get("/health").json()["alarms"]


@contextmanager
def serving(folder, station=None, *, token=None, **settings):
    """Yield a client of a service in this process, which has the `service`, its `line` and its `home`."""
    home = api.Home.open(folder / "home", create=True)
    service = api.Service(home, api.load_line(stations_file(folder, station, **settings)), token=token)
    announced = threading.Event()
    thread = threading.Thread(target=service.serve, args=(lambda _: announced.set(),), daemon=True)
    thread.start()
    until(lambda: announced.is_set() or not thread.is_alive())
    secured = settings.get("secure") and {
        "verify": ssl.create_default_context(cafile=home.keys / "authority.crt")
    }
    try:
        with Client(service.addresses["REST"], **(secured or {})) as client:
            client.service, client.line, client.home = service, service.line, home
            yield client
    finally:
        service.stop()
        thread.join(60)


@contextmanager
def serve_process(source, home, *options):
    """Yield the command's process, once it listens, and its URL."""
    command = [sys.executable, "-m", "fedinspect", "serve", source, "--home", home, *options]
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, cwd=REPOSITORY
    ) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


MOSQUITTO = shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto")


@contextmanager
def broker(folder, port, lines="allow_anonymous true"):
    (folder / "mosquitto.conf").write_text(
        f"user {getpass.getuser()}\nset_tcp_nodelay true\nlistener {port} 127.0.0.1\n{lines}\n"
    )
    with subprocess.Popen(
        [MOSQUITTO, "-c", folder / "mosquitto.conf"], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert any("running" in line for line in process.stderr), "Mosquitto did not start"
            yield
        finally:
            process.terminate()


@contextmanager
def subscriber(port, heard, prepare=lambda client: None, session=""):
    """Call `heard` with each message's topic and text. A named session also gets what it missed."""
    client, subscribed = (
        mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, session, not session),
        threading.Event(),
    )
    client.on_connect = lambda *_: client.subscribe("#", qos=1)
    client.on_subscribe = lambda *_: subscribed.set()
    client.on_message = lambda _client, _data, message: heard(message.topic, message.payload.decode())
    prepare(client)
    client.connect("127.0.0.1", port)
    client.loop_start()
    try:
        assert subscribed.wait(60)
        yield
    finally:
        client.disconnect()
        client.loop_stop()


@contextmanager
def camera():
    """Yield a Motion JPEG camera that shows its `frame`, and hangs up while that is None."""

    class Streaming(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError):
                self.wfile.write(
                    b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=next\r\n\r\n"
                )
                while frame := server.frame:
                    self.wfile.write(
                        b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
                        % (len(frame), frame)
                    )
                    time.sleep(0.02)

    with ThreadingHTTPServer(("127.0.0.1", 0), Streaming) as server:
        server.frame, server.url = (
            picture(suffix=".jpg"),
            f"http://user:secret@127.0.0.1:{server.server_port}/live",
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.frame = None
            server.shutdown()


def tensor(name, values):
    from tritonclient.grpc import InferInput
    from tritonclient.utils import np_to_triton_dtype

    array = values if isinstance(values, np.ndarray) else np.array(values, object)
    return InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)


class Plc:
    """Does the handshake over a connected asyncua client, by polling."""

    def __init__(self, connection, station):
        self._node = lambda tag: connection.get_node(f"ns=2;s={station}.{tag}")

    async def read(self, tag):
        return await self._node(tag).read_value()

    async def write(self, **tags):
        for tag, value in tags.items():
            await self._node(tag).write_value(value)

    async def await_tag(self, tag, value=True):
        async with asyncio.timeout(90):
            while await self.read(tag) != value:
                await asyncio.sleep(0.001)

    async def trigger(self, **tags):
        await self.write(**tags, Trigger=True)
        await self.await_tag("Done")

    async def acknowledge(self):
        await self.write(Trigger=False, Acknowledge=True)
        await self.await_tag("Done", False)
        await self.write(Acknowledge=False)
        await self.await_tag("Ready")

    async def cycle(self, **tags):
        await self.await_tag("Ready")
        await self.trigger(**tags)
        verdict = await self.read("Verdict"), await self.read("VerdictText")
        await self.acknowledge()
        return verdict
