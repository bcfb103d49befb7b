"""The same service, with production parameters in place of pictures."""

import asyncio
import json

import numpy as np
import pytest
import tritonclient.grpc as triton
from asyncua import Client as PlcClient

from fedinspect.api import line as api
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
    with serving(tmp_path, station | {"threshold": 2}) as client:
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
    rows = read_sound_data(process_usecase(), api.station_examples(client.home, "press")).images
    assert sorted((row.classes[0], str(row.values[1])) for row in rows) == [(0, "240.5"), (1, "nan")]
