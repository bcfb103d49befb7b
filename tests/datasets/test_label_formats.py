import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fedinspect.datasets.images import read_picture
from fedinspect.datasets.labels.boxed import read_dataset
from fedinspect.errors import UserError

CLASSES = ["dent", "scratch"]
BOX = [20, 10, 60, 40]
EXPORTS = Path(__file__).parents[3] / "shared" / "data" / "label-exports"

VOC = (
    "<annotation><filename>old</filename><size><width>100</width><height>50</height></size><object><name>scratch</name>"
    "<bndbox><xmin>20</xmin><ymin>10</ymin><xmax>60</xmax><ymax>40</ymax></bndbox></object></annotation>"
)
YOLO = {"classes.txt": "scratch\ndent\n", "labels/a.txt": "0 0.4 0.5 0.4 0.6\n"}


def cvat(shape):
    return {
        "annotations.xml": (
            f'<annotations><image name="x/a.png" width="100" height="50">{shape}</image></annotations>'
        )
    }


def coco(**annotation):
    content = {
        "images": [{"id": 7, "file_name": "C:\\photos\\a.png", "width": 100, "height": 50}],
        "categories": [{"id": 1, "name": "_background_"}, {"id": 2, "name": "Scratch"}],
        "annotations": [{"image_id": 7, "category_id": 2, "bbox": [20, 10, 40, 30]} | annotation],
    }
    return {"instances.json": json.dumps(content)}


def label_studio(*annotations, **value):
    region = {
        "original_width": 100,
        "original_height": 50,
        "value": {"rectanglelabels": ["scratch"], **value},
    }
    task = {
        "data": {"image": "/data/upload/1/0a1b2c3d-a.png"},
        "annotations": annotations or [{"result": [region]}],
    }
    return {"export.json": json.dumps([task])}


def labelme(points, kind="rectangle"):
    return {
        "images/a.json": json.dumps({"shapes": [{"label": "scratch", "points": points, "shape_type": kind}]})
    }


def png(seed=0):
    content = io.BytesIO()
    Image.fromarray(np.random.default_rng(seed).integers(256, size=(50, 100, 3), dtype=np.uint8)).save(
        content, "PNG"
    )
    return content.getvalue()


def folder_of(root, files):
    for name, content in ({"images/a.png": png()} | files).items():
        if content is not None:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


SAME_BOX = {
    "voc": {"annotations/a.xml": VOC},
    "voc, BOM and decimal comma": {"a.XML": "\ufeff" + VOC.replace(">20<", ">20,0<")},
    "voc in UTF-16": {"a.xml": ('<?xml version="1.0" encoding="UTF-16"?>' + VOC).encode("utf-16")},
    "voc of the image before it was resized": {"a.xml": VOC.replace("0</", "00</")},
    "yolo": YOLO,
    "yolo, data.yaml": {
        "data.yaml": "path: /elsewhere\nnames:\n  0: scratch\n",
        "labels/a.txt": YOLO["labels/a.txt"],
    },
    "yolo, Windows": {
        "classes.txt": "\ufeffscratch\r\n",
        "labels/a.txt": "\ufeff\r\n0 0,4 0,5 0,4 0,6\r\n\r\n",
    },
    "yolo, commas between": YOLO | {"labels/a.txt": "0,0.4,0.5,0.4,0.6"},
    "yolo polygon": YOLO | {"labels/a.txt": "0 0.2 0.2 0.6 0.3 0.3 0.8"},
    "yolo, umlauts and capitals": {
        "images/a.png": None,
        "Prüfung/Tür.PNG": png(),
        "classes.txt": "scratch",
        "Prüfung/Tu\u0308r.txt": YOLO["labels/a.txt"],
    },
    "coco": coco(),
    "coco outline": coco(bbox=[], segmentation=[[20, 10, 60, 20, 30, 40]]),
    "coco, brushed in CVAT": coco(iscrowd=1),
    "cvat": cvat('<box label="scratch" xtl="20" ytl="10" xbr="60" ybr="40"/><tag label="night"/>'),
    "cvat turned": cvat('<box label="scratch" xtl="25" ytl="5" xbr="55" ybr="45" rotation="90"/>'),
    "cvat polygon": cvat('<polygon label="scratch" points="20,10;60,20;30,40"/>'),
    "label studio": label_studio(x=20, y=20, width=40, height=60),
    "label studio turned": label_studio(x=60, y=20, width=30, height=80, rotation=90),
    "labelme, drawn backwards": labelme([[60, 40], [20, 10]]),
    "two exports that agree": coco() | {"a.xml": VOC},
}


@pytest.mark.parametrize("form", SAME_BOX)
def test_every_format_gives_the_same_box_and_class(tmp_path, form):
    dataset = read_dataset(folder_of(tmp_path, SAME_BOX[form]), CLASSES)
    assert dataset.problems == []
    (image,) = dataset.examples
    assert (image.classes.tolist(), image.crowd.any()) == ([1], False)
    np.testing.assert_allclose(image.pixel_boxes, [BOX], atol=1e-6)


BROKEN = {
    "cut-off image": (YOLO | {"images/a.png": png()[:500]}, "a.png: the image is cut off"),
    "text as image": (YOLO | {"images/a.png": "hello"}, "a.png: not a JPEG"),
    "cut-off XML": ({"a.xml": VOC[:80]}, "a.xml: not valid XML"),
    "cut-off JSON": ({"a.json": '{"shapes": ['}, "a.json: not valid JSON"),
    "unknown class": ({"a.xml": VOC.replace("scratch", "rust")}, "a.xml: the use case has no class 'rust'"),
    "ids with no names": ({"labels/a.txt": YOLO["labels/a.txt"]}, "Ids alone never match"),
    "id past the names": (YOLO | {"labels/a.txt": "5 .5 .5 .1 .1"}, "a.txt: line 1: class id 5"),
    "pixels as YOLO": (YOLO | {"labels/a.txt": "0 40 25 40 30"}, "not pixels"),
    "not a number": (YOLO | {"labels/a.txt": "0 nan .5 .1 .1"}, "'nan' is not a number"),
    "another image's labels": ({"a.xml": VOC.replace(">50<", ">90<")}, "labels an image of 100 x 90"),
    "exports that disagree": (coco(bbox=[0, 0, 9, 9]) | {"a.xml": VOC}, "disagree about a.png"),
    "two images of one name": (YOLO | {"images/a.jpg": png(1)}, "it could label"),
    "region with no label": (label_studio(x=1, y=1, width=9, height=9, rectanglelabels=[]), "with no label"),
    "box with no name": (cvat('<box label=" " xtl="2" ytl="1" xbr="6" ybr="4"/>'), "no class name"),
    "missing category": (coco(category_id=9), "instances.json: annotation"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_broken_file_is_refused_by_name(tmp_path, fault):
    files, message = BROKEN[fault]
    with pytest.raises(UserError, match=message):
        read_dataset(folder_of(tmp_path, files), CLASSES).require_sound()


@pytest.mark.parametrize(
    "files",
    [
        {},
        label_studio({"was_cancelled": True, "result": []}),
        labelme([[5, 5], [5, 5]]),
        cvat('<tag label="scratch"/>'),
    ],
    ids=["no file", "skipped", "stray click", "only a tag"],
)
def test_image_without_usable_labels_is_unlabelled_not_defect_free(tmp_path, files):
    dataset = read_dataset(folder_of(tmp_path, files), CLASSES)
    assert (dataset.examples, dataset.unlabelled) == ([], [tmp_path / "images/a.png"])


def test_empty_label_file_means_defect_free(tmp_path):
    (image,) = read_dataset(folder_of(tmp_path, YOLO | {"labels/a.txt": ""}), CLASSES).examples
    assert len(image.boxes) == 0


def test_plant_can_map_and_ignore_its_own_names(tmp_path):
    folder_of(tmp_path, {"classes.txt": "Kratzer\nStaub", "a.txt": "0 .5 .5 .2 .2\n1 .5 .5 .2 .2"})
    assert read_dataset(tmp_path, CLASSES, {"kratzer": "scratch", "Staub": ""}).examples[
        0
    ].classes.tolist() == [1]
    (tmp_path / "class-map.yaml").write_text("Kratzer: dent\nStaub:\n")
    assert read_dataset(tmp_path, CLASSES).require_sound().examples[0].classes.tolist() == [0]
    with pytest.raises(UserError, match="not among the use case's classes"):
        read_dataset(tmp_path, CLASSES, {"Kratzer": "scrach"})


def test_lists_that_give_a_class_different_ids_are_refused(tmp_path):
    with pytest.raises(UserError, match="different ids"):
        read_dataset(folder_of(tmp_path, YOLO | {"data.yaml": "names: [dent, scratch]"}), CLASSES)


def test_equal_names_in_train_and_val_keep_their_own_labels(tmp_path):
    files = {"images/a.png": None, "classes.txt": "dent\nscratch"}
    for label, part in enumerate(("train", "val")):
        files |= {f"images/{part}/a.png": png(label), f"labels/{part}/a.txt": f"{label} .5 .5 .2 .2"}
    images = read_dataset(folder_of(tmp_path, files), CLASSES).require_sound().examples
    assert {image.path.parent.name: image.classes[0] for image in images} == {"train": 0, "val": 1}
    (only,) = read_dataset(tmp_path / "images/val", CLASSES).require_sound().examples
    assert only.classes.tolist() == [1]

    (tmp_path / "images/train/a.png").rename(tmp_path / "images/train/b.png")
    dataset = read_dataset(tmp_path, CLASSES).require_sound()
    assert [image.classes.tolist() for image in dataset.examples] == [[1]]
    assert "is missing" in dataset.notes[0]


def test_one_coco_file_can_stand_for_the_data(tmp_path):
    folder_of(tmp_path, {"annotations/val.json": coco()["instances.json"]})
    assert len(read_dataset(tmp_path / "annotations/val.json", CLASSES).require_sound().examples) == 1


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_follow_a_turned_photo_when_the_tool_ignored_the_turn(tmp_path, orientation):
    stored = np.zeros((50, 100, 3), np.uint8)
    stored[10:30, 20:60] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif)
    (tmp_path / "a.xml").write_text(VOC.replace(">40<", ">30<"))
    (image,) = read_dataset(tmp_path, CLASSES).require_sound().examples
    rows, columns = np.nonzero(read_picture(image.path).pixels[..., 0] > 128)
    np.testing.assert_allclose(
        image.pixel_boxes[0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1
    )


def test_held_out_images_stay_put_as_data_grows_and_copies_share_a_side(tmp_path):
    def add(numbers):
        folder_of(
            tmp_path,
            {f"{n}.{kind}": content for n in numbers for kind, content in (("png", png(n)), ("txt", ""))},
        )

    def held_out():
        return {image.path.stem for image in read_dataset(tmp_path, CLASSES).held_out(0.3)[1].examples}

    add(range(1, 41))
    before = held_out()
    add(range(41, 61))
    for number in range(1, 41):
        Image.open(tmp_path / f"{number}.png").save(tmp_path / f"copy{number}.bmp")
        shutil.copy(tmp_path / f"{number}.txt", tmp_path / f"copy{number}.txt")
    after = held_out()
    assert 4 <= len(before) <= 20
    assert {name for name in after if name.isdecimal() and int(name) <= 40} == before
    assert {name.removeprefix("copy") for name in after if name.startswith("copy")} == before


@pytest.mark.skipif(not EXPORTS.exists(), reason="the public label exports are not beside this checkout")
@pytest.mark.parametrize(
    ("source", "images", "classes"),
    [
        ("cvat", 12, {"Car", "Person", "Road", "Roof", "Building"}),
        ("cvat/instances.json", 12, {"Car", "Person"}),
        ("roboflow-yolo", 18, {"cone", "cube"}),
        ("roboflow-yolo/valid", 6, {"cone", "cube"}),
        ("label-studio-yolo", 10, {"keyboard", "mouse"}),
    ],
)
def test_real_exports_are_read_as_they_come(source, images, classes):
    dataset = read_dataset(EXPORTS / source).require_sound()
    assert (len(dataset.examples), set(dataset.classes), dataset.unlabelled) == (images, classes, [])
