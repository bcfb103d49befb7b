"""What each interface adds to the model's time, its p99 and its throughput; also while the agent trains.

Clients run on the same machine, and their time counts. The model's time is that of `inspect` on the same
bytes: in this process beforehand (`model_alone_ms`), and as the service reports it for each part.
"""

import argparse
import asyncio
import http.client
import json
import queue
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil
import tritonclient.grpc as triton
from asyncua import Client as PlcClient

from benchmarks.report import report
from fedinspect.api import load_usecase, open_inspector
from fedinspect.client import membership
from fedinspect.datasets.images import decode
from fedinspect.datasets.video import VideoFile
from fedinspect.server import usecases
from tests.rig.federation import Federation, until
from tests.rig.line import Client, Plc, broker, free_port, serve_process, stations_file, subscriber, tensor

CLIENTS = 4
Call = Callable[[], float]
"""Has one part inspected, and returns the model's milliseconds."""


def timed(call: Call, seconds: float) -> tuple[np.ndarray, np.ndarray]:
    for _ in range(5):
        call()
    times, ends = [], time.perf_counter() + seconds
    while (started := time.perf_counter()) < ends:
        model = call()
        times.append((1000 * (time.perf_counter() - started), model))
    return tuple(np.array(times).T)


def throughput(new_call: Callable[[], Call], seconds: float) -> float:
    calls = [new_call() for _ in range(CLIENTS)]
    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(len(whole) for whole, _ in pool.map(lambda call: timed(call, seconds), calls)) / seconds


def say(interface: str, whole: np.ndarray, model: np.ndarray, a_second: float) -> None:
    figures = {
        "median_ms": np.median(whole),
        "model_ms": np.median(model),
        "added_ms": np.median(whole - model),
        "p99_ms": np.percentile(whole, 99),
        "parts_a_second": a_second,
    }
    report(
        interface=interface,
        parts=len(whole),
        **{name: round(float(value), 1) for name, value in figures.items()},
    )


class Bench:
    def __init__(self, folder: Path, part: Path, seconds: float) -> None:
        self.folder, self.part, self.content, self.seconds = folder, part, part.read_bytes(), seconds
        self.row = json.loads(self.content) if part.suffix == ".json" else None
        self.ports = {name: free_port() for name in ("port", "grpc_port", "opcua_port")}
        self.client, self.broker_port = Client(f"http://127.0.0.1:{self.ports['port']}"), free_port()

    def rest(self) -> Call:
        connection = http.client.HTTPConnection("127.0.0.1", self.ports["port"])

        def call() -> float:
            connection.request("POST", "/v1/stations/press/inspect", self.content)
            answer = json.load(connection.getresponse())
            assert answer["verdict"] != "error", answer
            return answer["model_ms"]

        return call

    def grpc(self) -> Call:
        stock = triton.InferenceServerClient(f"127.0.0.1:{self.ports['grpc_port']}")
        given = self.row or {"image": self.content}
        inputs = [
            tensor(name, [v] if isinstance(v, str | bytes) else np.array([v], float))
            for name, v in given.items()
        ]
        return lambda: json.loads(stock.infer("press", inputs).as_numpy("json")[0])["model_ms"]

    def model_so_far(self) -> np.ndarray:
        """The sum in milliseconds, and the count."""
        lines = [line.partition("{") for line in self.client.get("/metrics").text.splitlines()]
        seconds, parts = (
            sum(
                float(rest.split()[-1])
                for name, _, rest in lines
                if name == f"fedinspect_model_seconds_{end}"
            )
            for end in ("sum", "count")
        )
        return np.array([1000 * seconds, parts])

    def mean_model_since(self, before: np.ndarray) -> np.ndarray:
        """For the interfaces whose answers do not hold it."""
        milliseconds, parts = self.model_so_far() - before
        return np.array([milliseconds / parts])

    def requests(self) -> None:
        for name, new_call in (("REST", self.rest), ("gRPC", self.grpc)):
            say(name, *timed(new_call(), self.seconds), throughput(new_call, self.seconds / 2))

    def mqtt(self) -> None:
        """From the REST request to the subscriber."""
        heard, rest = queue.SimpleQueue(), self.rest()
        with subscriber(self.broker_port, lambda topic, _: topic.endswith("/verdict") and heard.put(1)):
            time.sleep(0.5)
            while not heard.empty():
                heard.get()
            whole, model = timed(lambda: (rest(), heard.get())[0], self.seconds)
            started, first = time.perf_counter(), self.client.verdicts(limit=1)[0]["id"]
            throughput(self.rest, self.seconds / 2)
            sent = self.client.verdicts(limit=1)[0]["id"] - first
            until(lambda: heard.qsize() >= sent)
            say("MQTT", whole, model, sent / (time.perf_counter() - started))

    async def opcua(self) -> None:
        """From raising Trigger to reading Done; the throughput is of whole handshakes at one station."""
        given = {
            f"Parameters.{name}": v if isinstance(v, str) else float(v)
            for name, v in (self.row or {}).items()
        }
        async with PlcClient(f"opc.tcp://127.0.0.1:{self.ports['opcua_port']}") as connection:
            plc, times, before = Plc(connection, "press"), [], self.model_so_far()
            ends = time.perf_counter() + self.seconds
            while time.perf_counter() < ends:
                await plc.write(**(given or {"Image": self.content}))
                started = time.perf_counter()
                await plc.trigger()
                times.append(1000 * (time.perf_counter() - started))
                await plc.acknowledge()
        say("OPC UA", np.array(times), self.mean_model_since(before), len(times) / self.seconds)

    def files(self) -> None:
        """From the closed file to the subscriber; the throughput is of files or frames that are all there."""
        heard, names = queue.SimpleQueue(), iter(range(10**9))

        def drop(count: int) -> float:
            """Return the milliseconds that the writing took."""
            started = time.perf_counter()
            for _ in range(count):
                (self.folder / "share" / f"{next(names)}{self.part.suffix}").write_bytes(self.content)
            written = time.perf_counter()
            for _ in range(count):
                heard.get()
            return 1000 * (written - started)

        with subscriber(self.broker_port, lambda topic, _: topic.endswith("folder/verdict") and heard.put(0)):
            before = self.model_so_far()
            whole, writing = timed(lambda: drop(1), self.seconds)
            model, started = self.mean_model_since(before), time.perf_counter()
            drop(100)
            say("hot folder", whole - writing, model, 100 / (time.perf_counter() - started))
            if self.row:
                return
            video, pixels = VideoFile(self.folder / "belt.mp4", 25), decode(self.content).pixels
            for _ in range(110):
                video.write(pixels)
            video.close()
            before = self.model_so_far()
            (self.folder / "belt.mp4").rename(self.folder / "share/belt.mp4")
            gaps = 1000 * np.diff([(heard.get(), time.perf_counter())[1] for _ in range(110)][9:])
            say("video", gaps, self.mean_model_since(before), 1000 / gaps.mean())


@contextmanager
def training_agent(folder: Path, stations: Path, usecase_file: Path, data: Path) -> Iterator[None]:
    """A federation of one plant, in its first, long round."""
    usecase = (
        load_usecase(usecase_file).with_training(rounds=10, passes=1000).model_copy(update={"masking": False})
    )
    with Federation(folder, patience=600) as federation:
        usecases.add(federation.home, usecase)
        membership.contribute(federation.join("ours"), usecase.id, data, unmasked=True)
        federation.start_agent("ours", "--stations", stations)
        federation.await_online("ours")
        run, ours = federation.train(usecase.id, quorum=1), psutil.Process(federation.processes["ours"].pid)
        until(lambda: ours.cpu_times().user > 15 or federation.run(run)["state"] == "failed", 170)
        assert federation.run(run)["state"] == "running", federation.log("coordinator")
        ours.cpu_percent()
        yield
        report(training_cpu_percent=ours.cpu_percent(), training_cpu_percent_when_idle=ours.cpu_percent(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path)
    parser.add_argument("part", type=Path, help="an image, or a row as a .json file")
    parser.add_argument("--seconds", type=float, default=4, help="for each interface")
    parser.add_argument("--training", type=Path, nargs=2, metavar=("USECASE", "DATA"))
    options = parser.parse_args()
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        (folder / "share").mkdir()
        bench, inspector = Bench(folder, options.part, options.seconds), open_inspector(options.release)
        alone, _ = timed(lambda: inspector.inspect(bench.content).score, 1)
        report(model_alone_ms=round(float(np.median(alone)), 2), bytes=len(bench.content))

        release = {"release": str(options.release.absolute())}
        stations = {"press": release, "folder": release | {"source": "share", "every": 0}}
        mqtt = {"url": f"mqtt://127.0.0.1:{bench.broker_port}"}
        file = stations_file(folder, stations=stations, mqtt=mqtt, **bench.ports)
        running.enter_context(broker(folder, bench.broker_port))
        running.enter_context(
            training_agent(folder, file, *options.training)
            if options.training
            else serve_process(file, folder / "home")
        )
        bench.requests()
        bench.mqtt()
        asyncio.run(bench.opcua())
        bench.files()


if __name__ == "__main__":
    main()
