import shutil

import cv2
import numpy as np
import onnx
import pytest

from fedinspect.api import Release, UserError, evaluate, open_inspector, predict
from fedinspect.datasets.images import encode, read_picture
from fedinspect.datasets.labels.boxed import read_dataset
from fedinspect.datasets.video import Video, VideoFile
from fedinspect.shared_models.detection.boxes import decode_boxes
from fedinspect.shared_models.detection.verdict import verdict_of
from fedinspect.shared_models.runtime import vet_graph


@pytest.mark.parametrize(
    ("crack", "screw", "verdict", "reason"),
    [
        (0.1, 0.9, "ok", ""),
        (0.5, 0.9, "nok", "crack"),
        (0.1, 0.1, "nok", "screw is missing"),
        (0.3, 0.9, "unsure", "possibly crack"),
        (0.1, 0.3, "unsure", "screw is unclear"),
        (0.5, 0.3, "nok", "crack"),
    ],
)
def test_roles_give_the_verdict(crack, screw, verdict, reason):
    roles = {"crack": "defect", "screw": "required", "logo": "neutral"}
    given, score, why = verdict_of(roles, np.array([crack, screw, 1]), np.full(3, 0.4))
    assert (given, why) == (verdict, reason)
    assert verdict == "unsure" or (score >= 0.5) == (verdict == "nok")


def test_verdicts_match_the_labels(trained, cabins):
    inspector = open_inspector(trained.folder)
    images = read_dataset(cabins / "test", list(inspector.usecase.classes)).examples
    right = [(inspector.inspect(image.path).verdict == "ok") == (0 not in image.classes) for image in images]
    assert np.mean(right) >= 0.8


def test_boxes_are_in_the_inputs_pixels_whatever_its_size_and_shape(trained, cabins):
    inspector, pixels = (
        open_inspector(trained.folder),
        read_picture(cabins / "test/generated-0000.jpg").pixels,
    )
    small = inspector.inspect(encode(pixels), min_confidence=0.05).findings["detections"][0]["box"]
    large = inspector.inspect(
        encode(cv2.resize(pixels, None, fx=10, fy=10)[:1900]), min_confidence=0.05
    ).findings["detections"]
    assert min(np.abs(np.array(found["box"]) / 10 - small).max() for found in large) < 8


@pytest.mark.parametrize("kind", ["empty", "cut off", "black", "white"])
def test_broken_or_blank_image_is_an_error(trained, cabins, kind):
    whole = (cabins / "test/generated-0000.jpg").read_bytes()
    flat = np.full((50, 50, 3), 255 * (kind == "white"), np.uint8)
    inspection = open_inspector(trained.folder).inspect(
        {"empty": b"", "cut off": whole[:-900]}.get(kind, encode(flat))
    )
    assert (inspection.verdict, inspection.score, inspection.findings) == ("error", None, {"detections": []})


def test_min_confidence_cannot_turn_a_reject_into_ok(trained, cabins):
    usual, strict = (
        [p.inspection for p in predict([trained.folder], [cabins / "test"], min_confidence=c)]
        for c in (None, 1)
    )
    assert [one.verdict for one in usual] == [one.verdict for one in strict]
    assert not any(one.findings["detections"] for one in strict)


def test_releases_run_side_by_side_on_a_video(trained, cabins, tmp_path):
    video = VideoFile(tmp_path / "Bänder.mp4", 5)
    for file in sorted((cabins / "test").glob("*.jpg"))[:6]:
        video.write(read_picture(file).pixels)
    video.close()
    found = list(predict([trained.folder] * 2, [tmp_path / "Bänder.mp4"], out=tmp_path / "out"))
    assert [one.frame for one in found] == [frame for frame in range(6) for _ in range(2)]
    frames = list(Video(tmp_path / "out/Bänder.marked.mp4").frames())
    assert (len(frames), frames[0].size[0]) == (6, 2 * 480)


def test_drawn_copies_of_equal_names_do_not_overwrite_each_other(trained, cabins, tmp_path):
    list(
        predict(
            [trained.folder],
            [cabins / plant / "generated-0000.jpg" for plant in ("blue", "red")],
            out=tmp_path,
        )
    )
    assert len({file.read_bytes() for file in tmp_path.iterdir()}) == 2


def test_evaluate_agrees_with_the_simulation(trained, cabins):
    assert evaluate(trained.folder, cabins / "test").metrics["mAP50"] == trained.federated


def test_changed_release_is_refused(trained, tmp_path):
    copy = shutil.copytree(Release.open(trained.folder).folder, tmp_path / "copy")
    with (copy / "model.onnx").open("ab") as graph:
        graph.write(b"\0")
    with pytest.raises(UserError, match="was changed"):
        open_inspector(copy)


def test_graph_with_other_operators_or_outside_data_is_refused(trained):
    graph = Release.open(trained.folder).part("model.onnx")
    looping, reading = onnx.load_from_string(graph), onnx.load_from_string(graph)
    looping.graph.node[0].op_type = "Loop"
    reading.graph.initializer[0].external_data.add(key="location", value="elsewhere")
    for model, message in ((looping, "Loop"), (reading, "outside itself")):
        with pytest.raises(UserError, match=message):
            vet_graph(model.SerializeToString())


def test_many_sound_parts_cannot_crowd_out_one_defect():
    logits = np.stack([np.full(8400, 3.0), np.full(8400, -20.0)])
    logits[1, 4000] = 0.5
    assert 1 in decode_boxes(np.full((4, 8400), 0.4), logits, (640, 640), (640, 640)).classes
