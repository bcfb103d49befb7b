from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st

from fedinspect.api import Release, UserError, open_inspector
from fedinspect.datasets.images import read_picture
from fedinspect.datasets.labelled import LabelledImage
from fedinspect.shared_models.detection import augment
from fedinspect.shared_models.detection.canvas import choose_canvas, count_sizes
from fedinspect.shared_models.detection.network import build_yolo
from fedinspect.shared_models.export import require_agreement
from fedinspect.shared_models.schedule import Schedule, count_examples, example_order, settle_schedule
from fedinspect.shared_models.task import Local, Scoring, SharedModel, Sources, Step
from fedinspect.shared_models.tasks import make_task, parse_usecase, read_data
from fedinspect.simulation.local_run import train_locally
from fedinspect.usecase import Training


def image_with(size, *boxes):
    shares = np.array(boxes, float) / np.tile(size, 2)
    return LabelledImage(Path(), size, "", "", np.zeros(len(boxes), int), shares, np.zeros(len(boxes), bool))


@pytest.mark.parametrize(
    ("size", "box", "canvas"),
    [
        ((200, 200), (0, 0, 90, 90), (224, 224)),
        ((1920, 1080), (0, 0, 400, 400), (320, 192)),
        ((1080, 1920), (0, 0, 24, 24), (736, 1280)),
        ((4000, 3000), (0, 0, 900, 4), (3008, 2272)),
    ],
)
def test_image_size_follows_the_data_and_keeps_small_boxes_visible(size, box, canvas):
    assert choose_canvas(count_sizes([image_with(size, box)], 1)) == canvas


def test_a_rare_small_class_decides_the_size():
    rare = replace(image_with((1000, 1000), (0, 0, 20, 20)), classes=np.array([1]))
    assert choose_canvas(count_sizes([image_with((1000, 1000), (0, 0, 300, 300))] * 99 + [rare], 2)) == (
        800,
        800,
    )


@given(st.integers(0, 10**6), st.sampled_from([(200, 120), (1500, 900)]))
def test_boxes_stay_on_their_objects_through_augmentation(seed, size):
    pixels = np.zeros((*size[::-1], 3), np.uint8)
    pixels[30:70, 40:110] = 255
    view = augment.random_view(
        image_with(size, (40, 30, 110, 70)),
        pixels,
        augment.window_of(size),
        (True, True),
        np.random.default_rng(seed),
    )
    rows, columns = np.nonzero(view.pixels[..., 0] > 168)
    if len(view.boxes):
        np.testing.assert_allclose(
            view.boxes[0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1.5
        )
    else:
        assert len(rows) < 0.3 * 40 * 70 * 1.25**2


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=20))
def test_plants_count_in_proportion_to_their_examples(sizes):
    sums = {name: sum(count_examples(size)[name] for size in sizes) for name in count_examples(1)}
    schedule = Schedule.of(Training(), settle_schedule(Training(), sums, 16))
    weights = np.array([schedule.weight(size) for size in sizes])
    np.testing.assert_allclose(weights / weights.sum(), np.array(sizes) / sum(sizes))
    assert 0.5 <= weights.max() <= 1


def test_every_image_is_seen_once_a_pass_across_rounds():
    schedule = Schedule(rounds=5, steps=2, batch=4, largest_plant=20, peak_rate=1)
    order = np.concatenate([example_order(20, schedule, round_, (1,)).ravel() for round_ in range(5)])
    assert sorted(order[:20]) == sorted(order[20:]) == list(range(20))


@pytest.mark.parametrize(
    "network",
    [
        "yolov5n",
        "yolo11n",
        "yolo26n",
        "mobilenetv3-large",
        "mobilenetv3-small",
        "mobilenetv4-small",
        "resnet18",
    ],
)
def test_each_network_trains_and_exports(tiny, cabins, tmp_path, network):
    usecase = tiny.model_copy(update={"network": network, "pretrained": False}).with_training(
        rounds=2, passes=0.5
    )
    task = make_task(usecase)
    state = train_locally(task, {"a": read_data(usecase, cabins / "test")}, folder=tmp_path)
    assert np.abs(state.model.weights - task.start(0)[0].weights).max() > 1e-4
    assert set(task.export(state.model).parts) == {"weights.safetensors", "model.onnx"}


def test_backbone_starts_from_the_given_file_and_its_frozen_part_stays(tiny, cabins, tmp_path):
    stored = timm.create_model("mobilenetv3_large_100").state_dict()
    safetensors.torch.save_file(stored, tmp_path / "model.safetensors")
    task = make_task(tiny.model_copy(update={"network": "mobilenetv3-large"}))
    plants = {"a": read_data(tiny, cabins / "test")}
    task.network().load(
        train_locally(
            task, plants, folder=tmp_path / "run", sources=Sources(tmp_path / "model.safetensors")
        ).model
    )
    after = task.network().module.yolo.model[0].net.state_dict()
    assert torch.equal(after["conv_stem.weight"], stored["conv_stem.weight"])
    assert torch.equal(after["blocks.4.0.bn1.running_var"], stored["blocks.4.0.bn1.running_var"])
    assert 0 < (after["blocks.4.0.conv_pw.weight"] - stored["blocks.4.0.conv_pw.weight"]).abs().max() < 0.01


@pytest.mark.parametrize("network", ["yolov8n", "mobilenetv3-small", "resnet18"])
def test_folding_frozen_norms_changes_neither_output_nor_gradient(tiny, network):
    flat = make_task(tiny.model_copy(update={"network": network})).network()
    with torch.no_grad():
        flat.vector += 0.01 * torch.rand(len(flat.vector), generator=torch.Generator().manual_seed(0)).to(
            flat.device
        )
    images = torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))

    def gradient():
        flat.gradient.zero_()
        flat.module(images.to(flat.device))[1].mean().backward()
        return flat.gradient.clone()

    plain = gradient()
    with flat.frozen_norms_folded():
        assert (gradient() - plain).norm() < 0.01 * plain.norm()


def test_starters_checkpoint_is_loaded_but_one_with_code_or_another_network_is_not(tiny, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    own = build_yolo("yolov8n", 80)
    for name, content in {"own": own, "other": build_yolo("yolo11n", 80), "trap": Trap()}.items():
        torch.save({"model": content}, tmp_path / f"{name}.pt")
    task = make_task(tiny)
    model, origin = task.start(0, Sources(tmp_path / "own.pt"))
    task.network().load(model)
    assert torch.equal(
        task.network().module.yolo.model[4].cv1.conv.weight.cpu(), own.model[4].cv1.conv.weight
    )
    assert "SHA-256" in origin.weights
    for name, message in {"other": "another network", "trap": "not a plain Ultralytics checkpoint"}.items():
        with pytest.raises(UserError, match=message):
            task.start(0, Sources(tmp_path / f"{name}.pt"))
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def released(trained):
    release = Release.open(trained.folder)
    task = make_task(parse_usecase(release.manifest.usecase))
    return release, task, task.model_of(release)


def test_scoring_leaves_the_model_as_it_was(released, cabins):
    _, task, model = released
    data = read_data(task.usecase, cabins / "test")
    task.phases["score"].contribute(Step("score"), model, Local(data, data, (0,)))
    after = task.network().snapshot()
    np.testing.assert_array_equal(after.weights, model.weights)
    np.testing.assert_array_equal(after.facts["norms"], model.facts["norms"])


def test_runtime_finds_what_the_trained_model_finds(released, cabins):
    release, task, model = released
    images, inspector = read_data(task.usecase, cabins / "test").examples[:10], open_inspector(release)
    for image, expected in zip(images, task.phases["score"].detect(model, images), strict=True):
        found = inspector.finder.detect(read_picture(image.path, enough=inspector.enough))
        assert found.confidences[0] == pytest.approx(expected.confidences[0], abs=0.05)
        assert np.abs(found.boxes[:3] - expected.boxes[0]).max(axis=1).min() < 6


def test_export_that_disagrees_is_refused(released):
    release, task, model = released
    task.network().load(SharedModel(model.weights * 1.02, model.facts))
    with pytest.raises(UserError, match="disagrees"):
        require_agreement(task.network().module.cpu(), release.part("model.onnx"), (96, 96))


@pytest.mark.parametrize("added", [1, 90], ids=["one", "enough to widen the head"])
def test_appending_classes_keeps_what_was_learned(released, added):
    release, task, model = released
    grown = make_task(
        task.usecase.model_copy(
            update={"classes": task.usecase.classes | {f"new{n}": "defect" for n in range(added)}}
        )
    )
    images = torch.randint(256, (1, 96, 96, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    outputs = []
    for own, weights in ((task, model), (grown, grown.model_of(release))):
        own.network().load(weights)
        with torch.no_grad():
            outputs.append(own.network().module(images.to(own.network().device))[1][:, :2])
    torch.testing.assert_close(*outputs, atol=1e-3, rtol=1e-3)


def test_reordered_classes_cannot_continue(released):
    release, task, _ = released
    swapped = task.usecase.model_copy(update={"classes": dict(reversed(task.usecase.classes.items()))})
    with pytest.raises(UserError, match="only be appended"):
        make_task(swapped).model_of(release)


def test_new_class_cannot_hide_a_loss_and_a_shifted_threshold_shows():
    def scoring(found, thresholds):
        hits = np.zeros((3, 96))
        hits[:, 30] = found  # at a confidence of 0.75
        counts = {"hits": hits, "misses": 0 * hits, "boxes": np.full(3, 10)}
        return Scoring({"thresholds": np.array(thresholds)}, counts)

    def losses(candidate):
        figures = task.compare(candidate, scoring([10, 10, 0], [0.3, 0.3]))
        return {figure.name: round(figure.current - figure.candidate, 2) for figure in figures}

    task = make_task(parse_usecase({"id": "a", "task": "detection", "classes": list("abc")}))
    assert losses(scoring([10, 10, 0], [0.3] * 3)) == {"mAP50": 0, "F1": 0}
    assert losses(scoring([10, 5, 10], [0.3] * 3)) == {"mAP50": 0.25, "F1": 0.14}
    assert losses(scoring([10, 10, 10], [0.3, 0.8, 0.3])) == {"mAP50": 0, "F1": 0.33}
