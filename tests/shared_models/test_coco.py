from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fedinspect.datasets.labelled import LabelledImage
from fedinspect.shared_models.detection import coco, counts
from fedinspect.shared_models.detection.boxes import Detections

SIDE, CLASSES = 512, 3


def random_results(seed, images=25):
    random, results = np.random.default_rng(seed), []
    for _ in range(images):
        count = random.integers(7)
        corners = random.uniform(0, 250, (count, 2))
        boxes = np.hstack([corners, corners + np.exp(random.uniform(2.3, 5.4, (count, 1)))])
        labels = random.integers(CLASSES, size=count)
        image = LabelledImage(Path(), (SIDE, SIDE), "", "", labels, boxes / SIDE, random.random(count) < 0.15)
        found = np.vstack([boxes, boxes, [[300, 300, 340, 350]]])
        found += random.normal(0, 0.07, found.shape) * (found[:, 2:3] - found[:, :1])
        confidences = random.uniform(0.01, 0.99, len(found))
        order = np.argsort(-confidences)
        classes = np.concatenate([labels, labels, random.integers(CLASSES, size=1)])
        results.append((image, Detections(classes[order], confidences[order], found[order])))
    return results


def entry(image, label, box):
    return {
        "image_id": image,
        "category_id": int(label),
        "bbox": [*box[:2], *(box[2:] - box[:2])],
        "area": (box[2:] - box[:2]).prod(),
    }


@pytest.mark.parametrize("seed", range(8))
def test_all_twelve_figures_equal_pycocotools(seed):
    results, labelled, found = random_results(seed), [], []
    for number, (image, detections) in enumerate(results):
        for label, box, crowd in zip(image.classes, image.pixel_boxes, image.crowd, strict=True):
            labelled.append(entry(number, label, box) | {"id": len(labelled) + 1, "iscrowd": int(crowd)})
        each = zip(detections.classes, detections.boxes, detections.confidences, strict=True)
        found += [entry(number, label, box) | {"score": score} for label, box, score in each]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": n} for n in range(len(results))],
        "annotations": labelled,
        "categories": [{"id": n} for n in range(CLASSES + 1)],
    }
    truth.createIndex()
    reference = COCOeval(truth, truth.loadRes(found), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()

    ours, _ = coco.summarise([one for pair in results for one in coco.match(*pair)], CLASSES + 1)
    names = "mAP mAP50 mAP75 mAP_small mAP_medium mAP_large AR1 AR10 AR100 AR_small AR_medium AR_large"
    np.testing.assert_allclose([ours[name] for name in names.split()], reference.stats, atol=1e-9)


def test_plants_counts_add_up_to_about_the_pooled_map50():
    results = random_results(0, images=200)
    first, second = counts.count(results[:70], CLASSES), counts.count(results[70:], CLASSES)
    summed = counts.metrics({name: first[name] + second[name] for name in first}, "abc")
    exact, _ = coco.summarise([one for pair in results for one in coco.match(*pair)], CLASSES)
    assert summed.score == pytest.approx(exact["mAP50"], abs=0.015)


def test_threshold_falls_between_right_and_wrong_detections():
    image = LabelledImage(
        Path(), (100, 100), "", "", np.array([0]), np.array([[0, 0, 0.5, 0.5]]), np.array([False])
    )
    found = Detections(np.array([0, 0]), np.array([0.7, 0.4]), np.array([[0, 0, 50, 50], [60, 60, 90, 90.0]]))
    own, borrowed = counts.thresholds(counts.count([(image, found)] * 20, 2))
    assert 0.45 < own < 0.65
    assert borrowed == counts.DEFAULT_THRESHOLD
