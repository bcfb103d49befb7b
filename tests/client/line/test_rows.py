"""The same service, with production parameters in place of pictures."""

import asyncio
import json
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc as triton
import xlsxwriter
from asyncua import Client as PlcClient

from fedinspect.api import line as api
from fedinspect.client.line.sources import hot_folder
from fedinspect.client.releases import current_release
from fedinspect.server import usecases
from fedinspect.shared_models.inspection import open_inspector
from fedinspect.shared_models.tasks import read_sound_data
from tests.rig.federation import until
from tests.rig.line import Plc, picture, serving, tensor
from tests.rig.process import BAD_ROW, GOOD_ROW, NEW_ROW, process_release, process_usecase


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    return {"release": str(process_release(tmp_path_factory.mktemp("moulding"))), "deadline": 60}


def test_rows_come_by_rest_grpc_and_opc_ua(tmp_path, station):
    async def cycle(client, row):
        async with PlcClient(client.service.addresses["OPC UA"]) as connection:
            tags = {f"Parameters.{name}": v if isinstance(v, str) else float(v) for name, v in row.items()}
            return await Plc(connection, "press").cycle(**tags)

    with serving(tmp_path, station, grpc_port=0, opcua_port=0) as client:
        answer = client.post("/v1/inspect", json=BAD_ROW | {"part_id": "A"}).json()
        assert (answer["verdict"], answer["part_id"]) == ("nok", "A")
        assert "clamping force" in client.get(f"/parts/{answer['id']}").text
        odd = client.inspect(json.dumps(GOOD_ROW | {"shift": "\ud800<b>"}))
        assert "?&lt;b&gt;" in client.get(f"/parts/{odd['id']}").text
        for wrong in (picture(), b"{}", json.dumps(GOOD_ROW | {"screw speed": "fast"})):
            assert client.inspect(wrong)["verdict"] == "error"

        stock = triton.InferenceServerClient(client.service.addresses["gRPC"])
        inputs = [
            tensor(
                one.name,
                np.array(
                    [GOOD_ROW[one.name], BAD_ROW[one.name]], float if one.datatype == "FP64" else object
                ),
            )
            for one in stock.get_model_metadata("press").inputs
        ]
        assert stock.infer("press", inputs).as_numpy("verdict").tolist() == [b"ok", b"nok"]
        assert asyncio.run(cycle(client, BAD_ROW)) == (2, "nok")


def test_a_stations_threshold_does_not_pass_a_new_combination(tmp_path, station):
    with serving(tmp_path, station | {"threshold": 1}) as client:
        assert [client.inspect(json.dumps(row))["verdict"] for row in (BAD_ROW, NEW_ROW)] == ["ok", "unsure"]


def test_each_row_of_a_growing_log_is_judged_once(tmp_path, station):
    log = tmp_path / "machine.csv"

    def append(*cells):
        with log.open("a") as file:
            file.write(";".join(map(str, cells)) + "\r\n")

    append("Serial", *GOOD_ROW)
    for name, row, expected in (("007", GOOD_ROW, ["ok"]), ("008", BAD_ROW, ["ok", "nok"])):
        append(name, *row.values())
        with serving(tmp_path, station | {"source": log.name, "settle": 0.02}) as client:
            until(lambda: client.verdicts(part_id=name))  # noqa: B023
            assert [verdict["verdict"] for verdict in client.verdicts()] == expected


def test_labelled_rows_become_training_data_as_the_model_read_them(tmp_path, station):
    with serving(tmp_path, station) as client:
        for row, result in (
            (GOOD_ROW | {"melt temperature": "240,5"}, "ok"),
            (BAD_ROW | {"melt temperature": None}, "nok"),
        ):
            client.label(result, id=client.inspect(json.dumps(row))["id"]).raise_for_status()
    rows = read_sound_data(process_usecase(), api.station_examples(client.home, "press")).examples
    assert sorted((row.classes[0], str(row.values[1])) for row in rows) == [(0, "240.5"), (1, "nan")]


def log_line(*cells):
    return ";".join(map(str, cells)) + "\n"


def verdicts_so_far(client, last):
    until(lambda: client.verdicts(part_id=last))
    return [(verdict["part_id"], verdict["verdict"]) for verdict in client.verdicts()]


def append(log, text):
    with log.open("a") as file:
        file.write(text)


def test_a_row_that_is_cut_off_is_not_passed_and_is_judged_once_whole(tmp_path, station):
    log, good, bad = tmp_path / "log.csv", log_line("A", *GOOD_ROW.values()), log_line("B", *BAD_ROW.values())
    log.write_text(log_line("Serial", *GOOD_ROW) + good + bad[:12])
    with serving(tmp_path, station | {"source": log.name, "settle": 0.01}) as client:
        assert verdicts_so_far(client, "log#3") == [("A", "ok"), ("log#3", "error")]
        append(log, bad[12:] + good.replace("A;", "C;")[:-2])  # within the last number, which cannot be told
        assert verdicts_so_far(client, "C")[2] == ("B", "nok")
        append(log, good[-2:] + good.replace("A;", "D;"))
        assert verdicts_so_far(client, "D")[4:] == [("C", "ok"), ("D", "ok")]


def test_a_log_that_always_ends_within_a_row_is_followed(tmp_path, station, monkeypatch):
    monkeypatch.setattr(hot_folder, "PATIENCE", 10**6)
    log, row = tmp_path / "log.csv", log_line("", *GOOD_ROW.values())
    log.write_text(log_line("Serial", *GOOD_ROW) + "P")
    with serving(tmp_path, station | {"source": log.name, "settle": 0.01}) as client:
        numbers = iter(range(10**6))
        until(lambda: append(log, f"{next(numbers)}{row}P") or len(client.verdicts()) > 5)
        found = verdicts_so_far(client, "P5")
        assert found == [(f"P{number}", "ok") for number in range(len(found))]


def test_a_rotated_log_is_not_judged_again_and_an_overgrown_one_is_an_alarm(tmp_path, station, monkeypatch):
    (log := tmp_path / "logs/now.csv").parent.mkdir()
    log.write_text(log_line("Serial", *GOOD_ROW) + log_line("A", *GOOD_ROW.values()))
    with serving(tmp_path, station | {"source": "logs", "settle": 0.01}) as client:
        until(lambda: client.home.database.row("SELECT * FROM seen_files WHERE stamp != ''"))
        log.rename(log.with_name("monday.csv"))
        log.write_text(log_line("Serial", *GOOD_ROW) + log_line("B", *BAD_ROW.values()))
        assert verdicts_so_far(client, "B") == [("A", "ok"), ("B", "nok")]
        monkeypatch.setattr(hot_folder, "MAX_INPUT_BYTES", log.stat().st_size)
        append(log, log_line("C", *GOOD_ROW.values()))
        until(lambda: client.alarms() == ["source"])


def test_a_log_that_gets_a_last_row_and_is_rotated_at_once_is_not_judged_again(tmp_path, station):
    (log := tmp_path / "logs/now.csv").parent.mkdir()
    log.write_text(log_line("Serial", *GOOD_ROW) + log_line("A", *GOOD_ROW.values()))
    with serving(tmp_path, station | {"source": "logs", "settle": 0.01}) as client:
        until(lambda: client.home.database.row("SELECT * FROM seen_files WHERE stamp != ''"))
        append(unseen := log.rename(log.with_name(".now.csv")), log_line("B", *BAD_ROW.values()))
        unseen.rename(log.with_name("monday.csv"))
        assert verdicts_so_far(client, "B") == [("A", "ok"), ("B", "nok")]


def test_of_a_workbook_that_is_saved_again_only_new_and_changed_rows_are_judged(tmp_path, station):
    def save_and_judge(rows, last):
        with xlsxwriter.Workbook(tmp_path / "shift.xlsx") as book:
            sheet = book.add_worksheet()
            for at, cells in enumerate(
                [("Serial", *GOOD_ROW), *((name, *row.values()) for name, row in rows)]
            ):
                sheet.write_row(at, 0, cells)
        with serving(tmp_path, station | {"source": "shift.xlsx", "settle": 0.01}) as client:
            return "".join(name for name, _ in verdicts_so_far(client, last))

    a, b, c, d, e = ((name, GOOD_ROW) for name in "ABCDE")
    assert save_and_judge([a, b, c], "C") == "ABC"
    assert save_and_judge([c, a, ("B", BAD_ROW), a, d], "D") == "ABC" + "BAD"
    assert save_and_judge([a, e], "E") == "ABCBAD" + "AE"  # the next shift's, under the same name


def test_a_log_that_is_slowly_saved_again_is_not_judged_again(tmp_path, station, monkeypatch):
    log, heading = tmp_path / "log.csv", log_line("Serial", *GOOD_ROW)
    rows = [log_line(name, *GOOD_ROW.values()) for name in "ABCDEFGH"]
    log.write_text(heading + "".join(rows[:-1]))
    consider = hot_folder.HotFolder._consider

    def with_a_further_row(folder, name, stamp):
        if rows:
            append(log, rows.pop(0))
        return consider(folder, name, hot_folder.stamp_of(name))

    with serving(tmp_path, station | {"source": log.name, "settle": 0.01}) as client:
        until(lambda: client.home.database.row("SELECT * FROM seen_files WHERE stamp != ''"))
        monkeypatch.setattr(hot_folder.HotFolder, "_consider", with_a_further_row)
        (empty := tmp_path / "next").write_text(heading)
        empty.replace(log)
        assert "".join(name for name, _ in verdicts_so_far(client, "H")) == "ABCDEFGH"


def test_a_log_that_an_earlier_format_counted_goes_on_after_its_last_row(tmp_path, station):
    log, station = tmp_path / "log.csv", station | {"source": "log.csv", "settle": 0.01}
    text = log_line("Serial", *GOOD_ROW)
    for name in "AB":
        log.write_text(text := text + log_line(name, *GOOD_ROW.values()))
        with serving(tmp_path, station) as client:
            found = verdicts_so_far(client, name)
        client.home.database.run("DELETE FROM seen_rows")
    assert found == [("A", "ok"), ("B", "ok")]


def test_a_row_past_the_limits_is_an_error_and_a_byte_order_mark_is_none(tmp_path, station):
    with serving(tmp_path, station) as client:
        row = json.dumps(GOOD_ROW | {"Part ID": 0})
        assert [client.inspect(row.encode("utf-8-sig"))[name] for name in ("verdict", "part_id")] == [
            "ok",
            "0",
        ]
        assert "limit" in client.inspect(row + " " * 2**20)["reason"]
        for depth in (*range(940, 1000, 3), 100_000):
            answer = client.inspect(
                json.dumps(GOOD_ROW)[:-1] + f', "screw speed": {"[" * depth}{"]" * depth}}}'
            )
            assert (answer["verdict"], client.get(f"/parts/{answer['id']}").status_code) == ("error", 200)


def test_the_federation_learns_what_was_labelled_on_the_line(federation, station):
    """The plant's table has no part of this material, so only the line can have taught it."""
    usecase, plant = process_usecase(masking=False, training={"rounds": 2}), federation.join("home")
    usecases.add(federation.home, usecase)
    federation.contribute("home", usecase.id, Path(station["release"]).parents[1] / "parts.csv")
    material, unheard = {next(iter(GOOD_ROW)): "PEEK"}, "no plant trained on"
    with serving(federation.folder, station) as client:
        for number in range(40):
            answer = client.inspect(json.dumps(GOOD_ROW | material | {"screw speed": 110 + number / 2}))
            assert unheard in answer["reason"]
            client.label("ok", id=answer["id"]).raise_for_status()
    federation.start_agent("home")
    federation.await_end(federation.train(usecase.id, quorum=1))
    learnt = open_inspector(until(lambda: current_release(plant, usecase.id)))
    assert unheard not in learnt.inspect(GOOD_ROW | material).reason
    assert unheard in learnt.inspect(GOOD_ROW | dict.fromkeys(material, "PTFE")).reason
