import cv2
import numpy as np
import pytest

from fedinspect.api import UserError, parse_usecase
from fedinspect.datasets.labels.graded import read_graded
from fedinspect.shared_models.tasks import read_data


def put(root, *names):
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(
            str(root / name), np.random.default_rng(seed).integers(65536, size=(8, 40), dtype=np.uint16)
        )
    return root


def grades(dataset):
    return {image.path.stem: dataset.classes[image.classes[0]] for image in dataset.require_sound().examples}


TABLES = {
    "one label": "file,label\na.png,ok\nb.png,NOK\n",
    "no heading, no suffix": "a\tgood\nb\tdefective\n",
    "saved by Excel": "\ufeffInspection, week "
    "3;;\r\n\r\nDatei;Schicht;Ergebnis\r\nC:\\scans\\a.png;1;i.O.\r\n;;\r\nb.PNG;2;n.i.O.\r\n",
    "a column an inspector": "file,anna,ben,chen\na.png,ok,nok,ok\nb.png,nok,,nok\n",
    "a row an inspector": "inspector,file,vote\nx,a.png,ok\ny,a.png,ok\nz,a.png,nok\nx,b.png,nok\n",
}


@pytest.mark.parametrize("form", TABLES)
def test_tables_and_votes_give_the_consensus(tmp_path, form):
    (put(tmp_path, "scans/a.png", "scans/b.png", "scans/c.png") / "labels.csv").write_text(TABLES[form])
    dataset = read_graded(tmp_path, {})
    assert grades(dataset) == {"a": "good", "b": "defective"}
    assert [path.name for path in dataset.unlabelled] == ["c.png"]


def test_tie_is_reported_and_left_unlabelled(tmp_path):
    (put(tmp_path, "a.png", "b.png") / "labels.csv").write_text("file,x,y\na.png,ok,nok\nb.png,ok,ok")
    dataset = read_graded(tmp_path, {})
    assert grades(dataset) == {"b": "good"}
    assert "a.png: the inspectors are tied 1 to 1" in dataset.notes[0]


def test_numbers_and_unknown_words_need_a_map(tmp_path):
    (put(tmp_path, "a.png", "b.png") / "labels.csv").write_text("file,label\na.png,0\nb.png,1")
    with pytest.raises(UserError, match="line 2: '0' is neither ok nor nok"):
        grades(read_graded(tmp_path, {}))
    assert grades(read_graded(tmp_path, {"0": "ok", "1": "nok"})) == {"a": "good", "b": "defective"}


def test_class_folder_of_unknown_meaning_is_refused(tmp_path):
    put(tmp_path, "OK/a.png", "nok/pores/b.tif", "spatter/c.png")
    with pytest.raises(UserError, match="spatter is neither ok nor nok"):
        grades(read_graded(tmp_path, {}))
    assert grades(read_graded(tmp_path, {"spatter": "nok"})) == {
        "a": "good",
        "b": "defective",
        "c": "defective",
    }


def test_anomaly_data_is_a_plain_folder_or_mvtecs_layout(tmp_path):
    usecase = parse_usecase({"id": "a", "task": "anomaly"})
    mvtec = put(
        tmp_path / "mvtec",
        "train/good/a.png",
        "test/good/b.png",
        "test/crack/c.png",
        "ground_truth/crack/c_mask.png",
    )
    assert grades(read_data(usecase, put(tmp_path / "plain", "monday/a.png", "b.png"))) == {
        "a": "good",
        "b": "good",
    }
    assert grades(read_data(usecase, mvtec)) == {"a": "good"}
    assert grades(read_data(usecase, mvtec, to_test=True)) == {"b": "good", "c": "defective"}
    assert grades(read_data(usecase, mvtec / "test")) == {"b": "good"}


def test_a_scan_shares_its_side_with_its_flips_and_windows(tmp_path):
    put(tmp_path, "ok/a.png", "ok/b.png", "ok/b_window1.png", "nok/b_window2_hflip.png")
    scan = cv2.imread(str(tmp_path / "ok/a.png"), cv2.IMREAD_UNCHANGED)
    for name, turned in {"x": scan[::-1], "y": scan[:, ::-1], "z": scan.T}.items():
        cv2.imwrite(str(tmp_path / f"ok/{name}.png"), turned)
    groups = {}
    for image in read_graded(tmp_path, {}).examples:
        groups.setdefault(image.group, set()).add(image.path.stem[0])
    assert sorted(map(sorted, groups.values())) == [["a", "x", "y", "z"], ["b"]]
