"""Reads a folder of images and box labels, in whatever layout the labelling tool left it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fedinspect.datasets.folders import files_under, unread_pictures, with_suffix
from fedinspect.datasets.images import IMAGE_SUFFIXES, BrokenImageError
from fedinspect.datasets.labelled import Dataset, LabelledImage
from fedinspect.datasets.labels.class_names import IGNORED, ClassMatcher, unknown_class
from fedinspect.datasets.labels.json_formats import read_json
from fedinspect.datasets.labels.placement import ImageFinder, label_folders, place
from fedinspect.datasets.labels.scanning import Scan, scanned
from fedinspect.datasets.labels.shapes import ImageLabels, LabelError
from fedinspect.datasets.labels.xml_formats import read_xml
from fedinspect.datasets.labels.yolo import YoloReader, is_name_list
from fedinspect.errors import UserError
from fedinspect.usecase import name_key

MAX_LABEL_BYTES = 1 << 30

_NOT_LABELS = re.compile(r"readme.*|licen[cs]e.*|train|val|valid|trainval|test|default", re.IGNORECASE)


def read_dataset(
    source: Path, classes: Sequence[str] | None = None, renames: Mapping[str, str] | None = None
) -> Dataset:
    """Read every label and decode every labelled image once, listing what is wrong.

    `source` is a folder, or one label file to use for the images around it. With no `classes`,
    they are those that the labels use. Nothing is written.
    """
    if not source.exists():
        raise UserError(f"{source} does not exist.")
    return _FolderReader(source, classes, renames or {}).read()


class _FolderReader:
    def __init__(self, source: Path, classes: Sequence[str] | None, renames: Mapping[str, str]) -> None:
        self._source = source
        self._root = source if source.is_dir() else source.parent
        self._matcher = ClassMatcher(classes, renames, self._root)
        self._problems: list[str] = []
        self._notes: list[str] = []
        self._unknown: dict[str, dict[Path, None]] = defaultdict(dict)

    def read(self) -> Dataset:
        files, label_files = self._files()
        paths = with_suffix(files, IMAGE_SUFFIXES)
        self._notes += unread_pictures(files)
        labels = self._labels_by_image(label_files, ImageFinder(paths))

        images, broken = [], set()
        for path, scan in scanned(list(labels)):
            try:
                if isinstance(scan, BrokenImageError):
                    raise scan
                images += self._labelled(path, scan, labels[path])
            except (BrokenImageError, LabelError) as error:
                self._problems.append(str(error))
                broken.add(path)
        self._problems += [unknown_class(name, list(where)) for name, where in self._unknown.items()]
        accounted = broken | {image.path for image in images}
        return Dataset.of(
            self._source,
            self._matcher.classes,
            images,
            unlabelled=[path for path in paths if path not in accounted],
            formats=sorted({entry.format for entries in labels.values() for entry in entries}),
            problems=list(dict.fromkeys(self._problems)),
            notes=list(dict.fromkeys(self._notes)),
        )

    def _files(self) -> tuple[list[Path], list[Path]]:
        """Return the files among which the images are, and those among which the labels are."""
        files = list(files_under(self._root))
        if self._source.is_dir():
            return files, [
                *files,
                *(file for twin in label_folders(self._root) for file in files_under(twin)),
            ]
        if not with_suffix(files, IMAGE_SUFFIXES):  # as in COCO's annotations/
            files = list(files_under(self._root.parent if self._root.name else self._root / ".."))
        return files, [self._source]

    def _labels_by_image(self, files: list[Path], finder: ImageFinder) -> dict[Path, list[ImageLabels]]:
        yolo = YoloReader(self._root)
        readers = {".xml": read_xml, ".json": read_json, ".txt": yolo.read}
        found: dict[Path, list[ImageLabels]] = defaultdict(list)
        for file in files:
            reader = readers.get(file.suffix.lower())
            if reader is None or is_name_list(file):
                continue
            if reader == yolo.read and not finder.knows(file.stem):
                if not _NOT_LABELS.fullmatch(file.stem):
                    self._notes.append(f"{file}: no image has this name.")
                continue
            try:
                if file.stat().st_size > MAX_LABEL_BYTES:
                    raise LabelError(f"larger than the limit of {MAX_LABEL_BYTES >> 30} GB")
                for entry in reader(file):
                    if path := finder.find(entry):
                        found[path].append(entry)
                    else:
                        self._notes.append(f"{file}: its image '{entry.references[0]}' is missing.")
            except LabelError as error:
                self._problems.append(f"{file}: {error}")
            except OSError as error:
                self._problems.append(f"{file}: {error.strerror}")
            except KeyError as error:
                self._problems.append(f"{file}: the field {error} is missing")
            except (TypeError, ValueError, AttributeError, LookupError) as error:
                self._problems.append(f"{file}: a label has an unexpected form ({error})")
        self._notes += yolo.notes
        return dict(sorted(found.items(), key=lambda entry: entry[0].parts))

    def _labelled(self, path: Path, scan: Scan, entries: list[ImageLabels]) -> list[LabelledImage]:
        """Return the image with its boxes, or nothing if it had boxes and none is usable."""
        entry, boxes = self._fullest(path, scan, entries)
        if not entry.shapes and (tags := [tag for tag in entry.tags if not self._matcher.means_good(tag)]):
            self._notes.append(
                f"{entry.file}: {path.name} is tagged '{tags[0]}' but has no box, so it is unlabelled."
            )
            return []
        indices = [self._matcher.index(shape.name) for shape in entry.shapes]
        for shape, index in zip(entry.shapes, indices, strict=True):
            if index is None:
                self._unknown[shape.name][entry.file] = None
        classes = np.array([IGNORED if index is None else index for index in indices], np.int64)
        wanted = classes != IGNORED
        keep = wanted & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        if (keep != wanted).any():
            self._notes.append(f"{entry.file}: left out a box with no area inside {path.name}.")
            if not keep.any():
                return []
        crowd = np.array([shape.crowd for shape in entry.shapes], bool)
        labels = classes[keep], boxes[keep], crowd[keep]
        return [LabelledImage(path, scan.size, scan.fingerprint, scan.group, *labels, scan.bits)]

    def _fullest(self, path: Path, scan: Scan, entries: list[ImageLabels]) -> tuple[ImageLabels, np.ndarray]:
        """Of several exports of one image, use the one that holds all that the others do."""
        placed = []
        for entry in sorted(entries, key=lambda entry: -len(entry.shapes)):
            try:
                placed.append((entry, place(entry, scan.size, scan.orientation)))
            except LabelError as error:
                raise LabelError(f"{entry.file}: {error} ({path.name})") from error
        (fullest, boxes), *others = placed
        for other, other_boxes in others:
            names = np.array([name_key(shape.name) for shape in fullest.shapes])
            for shape, box in zip(other.shapes, other_boxes, strict=True):
                near = (np.abs(boxes - box) * np.tile(scan.size, 2)).max(axis=1) <= 2
                if not (near & (names == name_key(shape.name))).any():
                    raise LabelError(
                        f"{fullest.file} and {other.file} disagree about {path.name}; "
                        "remove one, or name the right one as the data"
                    )
            if len(other.shapes) < len(fullest.shapes):
                self._notes.append(f"{other.file} holds only some of the boxes; {fullest.file.name} is used.")
        return fullest, boxes
