import json
import shutil

import numpy as np
import pytest

from fedinspect.client.picking import pick
from fedinspect.datasets.labels.boxed import read_dataset
from fedinspect.errors import UserError


@pytest.fixture(scope="module")
def photos(cabins, tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for image in read_dataset(cabins / "test").examples[:12]:
        for day in ("monday", "tuesday"):
            (folder / day).mkdir(exist_ok=True)
            shutil.copy(image.path, folder / day / f"Süd & {image.path.name}")
    (folder / "broken.jpg").write_bytes(b"cut off")
    return folder


def assert_holds_the_predictions(out, picks):
    images = sorted(read_dataset(out).require_sound().examples, key=lambda image: image.path.name)
    assert [image.path.read_bytes() for image in images] == [one.photo.read_bytes() for one in picks]
    predicted = [found["box"] for one in picks for found in one.inspection.findings["detections"]]
    assert predicted
    assert np.vstack([image.pixel_boxes for image in images]) == pytest.approx(np.array(predicted), abs=0.01)


def test_cvat_export_reads_back_and_holds_each_photo_once(trained, photos, tmp_path):
    picks = pick(trained.folder, photos, count=20, out=tmp_path / "next")
    assert len({one.photo.name for one in picks}) == len(picks) == 12
    assert_holds_the_predictions(tmp_path / "next", picks)
    assert not pick(trained.folder, photos, labelled=tmp_path / "next")


def test_label_studio_predictions_count_as_labels_only_once_accepted(trained, photos, tmp_path):
    picks = pick(trained.folder, photos, count=5, out=tmp_path, tool="label-studio")
    untouched = read_dataset(tmp_path)
    assert (len(untouched.unlabelled), untouched.problems) == (5, [])
    tasks = json.loads((tmp_path / "tasks.json").read_text())
    (tmp_path / "tasks.json").write_text(
        json.dumps([task | {"annotations": task["predictions"]} for task in tasks])
    )
    assert_holds_the_predictions(tmp_path, picks)


def test_nothing_is_overwritten(trained, photos, tmp_path):
    (tmp_path / "labels.xml").touch()
    for out, cause in ((tmp_path, "is not empty"), (photos / "next", "inside the data")):
        with pytest.raises(UserError, match=cause):
            pick(trained.folder, photos, out=out)
