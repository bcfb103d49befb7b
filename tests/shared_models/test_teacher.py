import shutil

import numpy as np
import pytest

from fedinspect import api
from fedinspect.datasets.images import read_picture, stretch
from fedinspect.datasets.unlabelled import for_teacher
from fedinspect.shared_models.detection import teacher
from fedinspect.shared_models.detection.augment import View
from fedinspect.shared_models.detection.boxes import Detections
from fedinspect.shared_models.detection.loss import Loss, TaughtLoss
from fedinspect.shared_models.task import WEIGHT, Local, SharedModel, Step
from fedinspect.shared_models.tasks import make_task, read_sound_data


@pytest.fixture(scope="module")
def bare(cabins, tmp_path_factory):
    """The red plant's images without their labels, and a copy of a test image."""
    folder = tmp_path_factory.mktemp("plants") / "bare"
    shutil.copytree(cabins / "red", folder, ignore=shutil.ignore_patterns("*.txt"))
    shutil.copy(cabins / "test/generated-0000.jpg", folder / "leak.jpg")
    (folder / "broken.jpg").write_bytes(b"no picture")
    return folder


def taught(usecase, **changes):
    return usecase.model_copy(update={"pseudo_labels": True, **changes})


def test_unlabelled_images_are_used_only_if_the_use_case_says_so_and_never_to_test(tiny, cabins, bare):
    for usecase, to_test in ((tiny, False), (taught(tiny), True)):
        with pytest.raises(api.UserError, match="no labelled images"):
            read_sound_data(usecase, bare, to_test=to_test)
    dataset = read_sound_data(taught(tiny), bare)
    assert len(for_teacher(dataset)) == 101
    assert len(for_teacher(dataset.without(read_sound_data(tiny, cabins / "test")))) == 100


def test_only_sure_boxes_become_labels_and_one_for_an_object(tiny, bare):
    image = for_teacher(read_sound_data(taught(tiny), bare))[0]
    boxes = np.array([[0, 0, 20, 20], [0, 0, 20, 21], [40, 40, 60, 60], [0, 40, 20, 60]], float)
    found = Detections(np.array([0, 1, 1, 0]), np.array([0.9, 0.8, 0.7, 0.69]), boxes)
    labelled = teacher.pseudo_labelled(image, found, 0.7)
    assert labelled.classes.tolist() == [0, 1]
    assert np.allclose(labelled.pixel_boxes, boxes[::2])


def test_what_the_teacher_half_sees_is_not_taught_as_background(trained, bare):
    release = api.Release.open(trained.folder)
    task = make_task(api.parse_usecase(release.manifest.usecase))
    (network := task.network()).load(task.model_of(release))
    pixels = stretch(read_picture(bare / "leak.jpg").pixels, tuple(release.manifest.inference["image_size"]))
    views, pulls = [View(pixels, np.empty(0, np.int64), np.empty((0, 4)))], []
    own = teacher.beliefs(network, views)
    with network.frozen_norms_folded():
        for loss in (Loss(network)(views), TaughtLoss(network).given(views, own)):
            network.gradient.zero_()
            loss.backward()
            pulls.append(float(network.gradient.norm()))
    assert pulls[1] < pulls[0] / 100


def test_textbook_training_has_no_teacher(tiny):
    with pytest.raises(api.UserError, match="textbook"):
        api.parse_usecase(tiny.document() | {"pseudo_labels": True, "training": {"textbook": True}})


def test_the_teacher_follows_the_shared_model_slowly():
    model = SharedModel(np.float32([10]), {})
    assert teacher.next_teacher({}, model, 100) == [10]
    assert teacher.next_teacher({teacher.MEMORY: np.float32([0])}, model, 100) == [2]


def test_a_plant_with_no_labels_counts_once_its_teacher_is_sure(trained, bare):
    release = api.Release.open(trained.folder)
    usecase = api.parse_usecase(release.manifest.usecase)
    contributions = []
    for threshold in (0.7, 0.99999):
        task = make_task(taught(usecase, pseudo_threshold=threshold))
        model = task.model_of(release)
        model.facts.update(schedule=np.array([2, 8, 100]), well_known=np.ones(2, bool))
        local = Local(*read_sound_data(task.usecase, bare).held_out(0.15), seed=(0, 0))
        contributions.append(task.phases["train"].contribute(Step("train", 1), model, local))
    sure, unsure = contributions
    assert (sure.statistics[WEIGHT], sure.delta.any()) == ([1], True)
    assert (unsure.statistics[WEIGHT], unsure.delta.any()) == ([0], False)
    assert np.array_equal(sure.memory[teacher.MEMORY], model.weights)


def test_a_plant_with_no_labels_takes_part_in_a_federation(tiny, cabins, bare, tmp_path):
    usecases = {"sure": taught(tiny, pseudo_threshold=1e-3), "silent": taught(tiny, pseudo_threshold=0.999)}
    sure, silent = (
        api.simulate(usecase, [cabins / "blue", bare], test=cabins / "test", out=tmp_path / name)
        for name, usecase in usecases.items()
    )
    assert (sure.plants, sure.masked) == (2, True)
    assert api.Release.open(sure.folder).name != api.Release.open(silent.folder).name
