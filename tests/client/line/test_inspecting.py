import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from fedinspect.api import UserError
from fedinspect.api import line as api
from fedinspect.client.line import drift
from fedinspect.client.line.station import MAX_INPUT_BYTES
from tests.rig.federation import until
from tests.rig.line import picture, serving, stations_file

TOKEN = "a-token-of-enough-characters"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("line")) as running:
        yield running


def held(client):
    """Make the model wait until the returned event is set."""
    go, inspector = threading.Event(), client.line.station("press").inspector
    inspect = inspector.inspect
    inspector.inspect = lambda part: go.wait(60) and inspect(part)
    return go


def test_a_verdict_is_stored_with_all_that_decided_it(client):
    content = picture(150)
    answer = client.inspect(content, "A-1")
    assert (answer["verdict"], answer["detections"][0]["class"], answer["threshold"]) == ("nok", "rust", 0.5)
    assert answer["input_sha256"] == hashlib.sha256(content).hexdigest()
    assert answer["release"].startswith("spots-v1-")
    del answer["model_ms"]
    assert client.verdicts(part_id="A-1") == [answer]
    assert client.get(f"/v1/verdicts/{answer['id']}/picture").content == content
    uploaded = client.post("/v1/inspect", files={"file": ("B-2.png", picture())}).json()
    assert (uploaded["verdict"], uploaded["part_id"]) == ("ok", "B-2")


@pytest.mark.parametrize("content", [b"", b"text", b'{"heat": 1}', picture(150)[:900]], ids=range(4))
def test_what_cannot_be_read_is_an_error_verdict(client, content):
    answer = client.inspect(content)
    assert client.get(f"/v1/verdicts/{answer['id']}").json()["verdict"] == answer["verdict"] == "error"
    assert client.get(f"/parts/{answer['id']}").status_code == 200


def test_bad_requests_are_told_the_cause(client):
    for answer, code, cause in (
        (client.post("/v1/stations/other/inspect"), 404, "press"),
        (client.post("/v1/inspect?part_id=a%0Ab", content=picture()), 400, "printable"),
        (client.post("/v1/inspect", content=bytes(MAX_INPUT_BYTES + 1)), 413, "limit"),
        (
            client.post("/v1/inspect", content=b"x", headers={"content-type": "multipart/form-data"}),
            400,
            "boundary",
        ),
        (client.get(f"/v1/verdicts/{10**30}"), 404, "no verdict"),
        (
            client.post("/v1/labels", content='{"id": NaN}', headers={"content-type": "application/json"}),
            422,
            "id",
        ),
        (client.post("/v1/labels", data={"id": 1}), 415, "Content-Type: application/json"),
        (client.label("bad", id=1), 422, "body.label.result: Input should be 'ok'"),
        (client.get("/v1/audit?since=0001-01-01"), 400, "out of range"),
        (client.post("/login", content=bytes(5000)), 413, "limit"),
        (client.post("/v1/labels", json=[{"id": 1, "result": "ok"}] * 20_000), 413, "limit"),
        (client.post("/v1/stations/press/rollback"), 400, "who you are"),
        (client.post("/v1/stations/press/approve?by=me"), 400, "No release awaits"),
    ):
        assert (answer.status_code, cause in answer.json()["detail"]) == (code, True), answer.text


def test_other_sites_cannot_use_a_loopback_service_through_the_browser(client):
    assert client.get("/v1/verdicts", headers={"host": "rebound.example"}).status_code == 403
    assert client.post("/v1/inspect", headers={"origin": "http://127.0.0.1:1"}).status_code == 403


def test_openapi_and_metrics_describe_the_service(client):
    answer, document = client.inspect(picture()), client.get("/openapi.json").json()
    assert set(document["components"]["schemas"]["StoredVerdict"]["required"]) <= set(answer)
    assert "requestBody" in document["paths"]["/v1/inspect"]["post"]
    metrics = {
        family.name: family.samples for family in text_string_to_metric_families(client.get("/metrics").text)
    }
    assert sum(sample.value for sample in metrics["fedinspect_verdicts"]) == len(client.verdicts())
    assert metrics["fedinspect_release"][0].labels["release"] == answer["release"]


def test_a_stations_threshold_decides_and_its_change_is_on_record(tmp_path):
    for threshold, verdict in ((0.99, "ok"), (0.2, "nok")):
        with serving(tmp_path, {"threshold": threshold}) as client:
            assert [client.inspect(picture(110))[name] for name in ("verdict", "threshold")] == [
                verdict,
                threshold,
            ]
    changes = [entry for entry in api.history(client.home) if entry.get("what") == "set threshold"]
    assert [(entry["detail"], bool(entry["who"])) for entry in changes] == [("0.99", True), ("0.2", True)]


def test_a_threshold_that_no_score_reaches_passes_nothing(tmp_path):
    service = api.Service(
        api.Home.open(tmp_path / "home", create=True),
        api.load_line(stations_file(tmp_path, {"threshold": 40})),
    )
    with pytest.raises(UserError, match="would pass every part"):
        service.serve(lambda _: service.stop())
    with serving(tmp_path, {"threshold": 40}) as client:  # a restart, which other stations must survive
        assert (client.inspect(picture(150))["verdict"], client.alarms()) == ("error", ["release"])


def test_past_the_deadline_the_verdict_is_error_and_stays_so(tmp_path):
    with serving(tmp_path, {"deadline": 0.05}) as client:
        go = held(client)
        answer = client.inspect(picture())
        go.set()
        assert (answer["verdict"], "deadline" in answer["reason"]) == ("error", True)
    assert [entry["verdict"] for entry in api.history(client.home) if entry["kind"] == "verdict"] == ["error"]


def test_overload_is_refused_while_the_admitted_are_still_waiting(tmp_path):
    with serving(tmp_path, {"queue": 3, "deadline": 60}) as client, ThreadPoolExecutor(8) as pool:
        go = held(client)
        calls = [pool.submit(client.post, "/v1/inspect", content=picture()) for _ in range(8)]
        until(lambda: sum(call.done() for call in calls) == 5)
        go.set()
        answers = sorted((call.result().status_code, call.result().json()["verdict"]) for call in calls)
        assert answers == [(200, "ok")] * 3 + [(503, "error")] * 5


def test_a_verdict_that_cannot_be_stored_is_not_given(tmp_path):
    with serving(tmp_path) as client:
        client.home.database.run("ALTER TABLE verdicts RENAME chance TO gone")
        answer = client.post("/v1/inspect", content=picture())
        assert (answer.status_code, answer.json()["verdict"]) == (503, "error")
        assert not list(client.home.folder.rglob("*.png"))


def test_drifting_scores_raise_an_alarm_until_someone_accepts_them(tmp_path):
    with serving(tmp_path) as client:
        station = client.line.station("press")
        for rust, parts, alarms in ((40, 300, []), (70, 60, ["drift"])):
            for seed in range(parts):
                station.inspect(api.Part(picture(rust + seed % 10, seed)))
            client.line.check_verdicts()
            client.line.check_verdicts()
            assert client.alarms() == alarms
        client.post("/v1/stations/press/accept-drift?by=me").raise_for_status()
        until(lambda: not client.alarms())


def test_a_run_of_errors_is_an_alarm_until_parts_are_judged_again(tmp_path):
    with serving(tmp_path) as client:
        for content, parts, alarms in (
            (b"x", 9, []),
            (b"x", 1, ["errors"]),
            (picture(), 15, ["errors"]),
            (picture(), 1, []),
        ):
            for _ in range(parts):
                client.inspect(content)
            until(lambda: client.line.check_verdicts() or client.alarms() == alarms)  # noqa: B023
        assert any("not a JPEG" in entry.get("detail", "") for entry in api.history(client.home))


def test_a_steady_line_raises_no_drift_alarm_and_more_defects_do():
    random = np.random.default_rng(0)

    def scores(count, defects):
        return np.where(
            random.random(count) < defects, random.uniform(0.6, 1, count), random.beta(1, 12, count)
        )

    assert not any(drift.drift_between(scores(200, 0.02), scores(100, 0.02)) for _ in range(2000))
    assert all(drift.drift_between(scores(200, 0.02), scores(100, 0.5)) for _ in range(50))


def test_a_secured_line_takes_only_tls_and_tokens(tmp_path):
    with serving(tmp_path, secure=True, token=TOKEN) as client:
        assert client.get("/health").status_code == 200
        for path in ("/v1/verdicts", "/metrics", "/openapi.json", "/", "/v1/audit"):
            assert client.get(path).status_code == 401
        with pytest.raises(httpx.TransportError):
            httpx.get(client.base_url.copy_with(scheme="http"), trust_env=False)
        client.headers["authorization"] = f"Bearer {api.add_account(client.home, 'camera', 'it')}"
        client.label("ok", id=client.inspect(picture())["id"]).raise_for_status()
        assert [entry["who"] for entry in api.history(client.home) if entry["kind"] == "label"] == [
            "lab via camera"
        ]
        assert client.get("/openapi.json").json()["paths"]["/v1/inspect"]["post"]["security"]
        api.remove_account(client.home, "camera", "it")
        assert [client.get("/v1/lab").status_code for _ in range(12)][::11] == [401, 429]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.7", "line.example"])
def test_any_host_but_loopback_is_secured(tmp_path, host):
    file = stations_file(tmp_path)
    assert api.load_line(file, host=host).is_secured
    assert not api.load_line(file).is_secured


def test_a_stations_file_may_be_typed_in_capitals_and_with_commas(tmp_path):
    plain = "updates: automatic\nstations:\n  a:\n    release: r\n    deadline: 0.5\n"
    typed = (
        "\ufeffUpdates: Automatic\r\nMQTT:\r\n\r\nStations:\r\n  a:\r\n    Release: r\r\n    Deadline: 0,5"
    )
    for name, text in (("plain", plain), ("typed", typed)):
        (tmp_path / name).write_bytes(text.encode())
    assert api.load_line(tmp_path / "typed") == api.load_line(tmp_path / "plain")


@pytest.mark.parametrize(
    ("station", "settings", "cause"),
    [
        ({"treshold": 1}, {}, "press.treshold: no such setting"),
        ({"usecase": "spots"}, {}, "either 'release'"),
        ({"source": "smb://server/share"}, {}, "mount a share"),
        ({"source": "0", "trigger": "plc"}, {}, "opcua_port"),
        ({}, {"mqtt": {"url": "mqtt://broker.example"}}, "needs mqtts://"),
        ({}, {"mqtt": {"url": "mqtts://broker.example"}}, "password_file"),
        ({}, {"mqtt": {"url": "mqtt://127.0.0.1", "topic": "a\nb"}}, "mqtt.topic"),
        ({}, {"format": 2}, "newer format"),
    ],
)
def test_mistakes_in_the_stations_file_are_named(tmp_path, station, settings, cause):
    with pytest.raises(UserError, match=cause):
        api.load_line(stations_file(tmp_path, station, **settings))
