"""However a person's program saved a file, it reads like the clean one."""

import csv
import io
import json
import tempfile
import unicodedata
import zipfile
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from fedinspect import api
from fedinspect.datasets.labels.boxed import read_dataset
from fedinspect.datasets.labels.graded import read_graded
from fedinspect.datasets.tables.table import read_table
from fedinspect.shared_models.tasks import read_data
from tests.datasets.test_label_formats import (
    BOX,
    VOC,
    YOLO,
    coco,
    cvat,
    folder_of,
    label_studio,
    labelme,
    png,
)


@dataclass(frozen=True)
class Habits:
    encoding: str
    line_end: str
    separator: str
    decimal_mark: str
    case: str
    empty_rows: bool
    title: str
    totals: str

    def saved(self, text):
        lines = text.splitlines()
        text = (self.line_end * (1 + self.empty_rows)).join(lines) + self.line_end
        return text.encode(self.encoding)

    def spelled(self, cell):
        return (
            str(cell).replace(".", self.decimal_mark)
            if isinstance(cell, float)
            else getattr(cell, self.case)()
        )

    def table(self, rows):
        text = io.StringIO()
        text.write(self.title.format(self.separator))
        totals = [[self.totals, *[7.0] * (len(rows[0]) - 1)]] * bool(self.totals)
        csv.writer(text, delimiter=self.separator).writerows(map(self.spelled, row) for row in rows + totals)
        return self.saved(text.getvalue() + "\nExported by the lab\n" * bool(self.totals))


habits = st.builds(
    Habits,
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.sampled_from(["strip", "upper", "lower"]),
    st.booleans(),
    st.sampled_from(["", "sep={}\n", "Woche 3\n", "Presse Süd, Woche 3\nErstellt: 3.1.2026, 14:05\n\n"]),
    st.sampled_from(["", "Total", "Summe:", "Mittelwert (3 Teile)"]),
)


LABELS = {
    "voc": {"a.xml": '<?xml version="1.0" encoding="UTF-8"?>\n' + VOC.replace("><", ">\n<")},
    "cvat": cvat('<box label="scratch" xtl="20" ytl="10" xbr="60" ybr="40"/>'),
    "coco": coco(),
    "label studio": label_studio(x=20, y=20, width=40, height=60),
    "labelme": labelme([[20, 10], [60, 40]]),
    "yolo": YOLO,
    "yolo with numbered names": YOLO | {"classes.txt": "# ours\n1: dent\n0: scratch"},
    "yolo with a title": YOLO | {"classes.txt": "Classes:\nscratch;\ndent;"},
    "yolo with a class called name": YOLO | {"classes.txt": "name\nscratch", "labels/a.txt": "1 .4 .5 .4 .6"},
    "yolo with names in a row": YOLO | {"classes.txt": "scratch, dent"},
}


@pytest.mark.parametrize("form", LABELS)
@given(habits)
def test_box_labels_read_alike_however_they_were_saved(form, habits):
    name = habits.spelled("Öl-Fleck")
    files = {
        file: habits.saved(text.replace("scratch", name).replace("Scratch", name))
        for file, text in LABELS[form].items()
    }
    if form == "yolo":
        separator = " " if habits.separator == habits.decimal_mark else habits.separator
        files["labels/a.txt"] = habits.saved(separator.join(map(habits.spelled, ["0", 0.4, 0.5, 0.4, 0.6])))
    with tempfile.TemporaryDirectory() as folder:
        (image,) = read_dataset(folder_of(Path(folder), files), ["dent", "öl fleck"]).require_sound().examples
    assert image.classes.tolist() == [1]
    np.testing.assert_allclose(image.pixel_boxes, [BOX], atol=1e-6)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize("form", LABELS)
def test_box_labels_in_another_encoding_read_alike_or_the_message_says_so(tmp_path, form, encoding):
    files = {
        file: text.replace("scratch", "Öl").replace("Scratch", "Öl").encode(encoding)
        for file, text in LABELS[form].items()
    }
    dataset = read_dataset(folder_of(tmp_path, files), ["dent", "öl"])
    read = [image.classes.tolist() for image in dataset.examples]
    assert read == [[1]] or "save it as UTF-8" in dataset.problems[0]


@given(habits)
def test_a_label_table_reads_alike_however_it_was_saved(habits):
    rows = [["Datei", "Breite", "Ergebnis"], ["Tür.png", 1.5, "i. O."], ["b.png", 2.25, "n.i.O."]]
    images = {"images/a.png": None, unicodedata.normalize("NFD", "Tür.png"): png(), "b.PNG": png(1)}
    with tempfile.TemporaryDirectory() as folder:
        dataset = read_graded(folder_of(Path(folder), images | {"labels.csv": habits.table(rows)}), {})
    assert {one.path.stem[0]: one.classes[0] for one in dataset.require_sound().examples} == {"T": 0, "b": 1}


DATES = ["%Y-%m-%dT%H:%M", "%d.%m.%Y %H:%M", "%m/%d/%y", "%b %d, %Y", "%a, %d %B %Y", "%d-%b-%y", "%Y%m%d"]


@settings(max_examples=25)
@given(habits, st.sampled_from(DATES))
def test_a_process_table_reads_alike_however_it_was_saved(habits, date):
    random = np.random.default_rng(0)
    rows = [["made", "Wärme", "hall", "result"]] + [
        [f"{datetime(2026, 3, 1) + timedelta(at // 8):{date}}", round(random.normal(230), 2), hall, result]
        for at, (hall, result) in enumerate([("Süd, alt", "ok"), ("Nord", "ok"), ("Nord", "nok")] * 8)
    ]
    with tempfile.TemporaryDirectory() as folder:
        clean, saved = Path(folder, "clean.csv"), Path(folder, "saved.csv")
        pl.DataFrame(rows[1:], rows[0], orient="row").write_csv(clean)
        saved.write_bytes(habits.table(rows))
        usecase = api.init("process", [saved], Path(folder, "usecase.yaml"))
        assert [name.lower() for name in usecase.features] == ["wärme", "hall"]
        dataset = read_data(usecase, saved)
        assert (dataset.digest(), dataset.notes) == (read_data(usecase, clean).digest(), [])


def test_what_systems_leave_in_a_folder_is_passed_over(tmp_path):
    litter = "._a.png __MACOSX/a.png Thumbs.db desktop.ini .DS_Store @eaDir/a.png/t.jpg ~$labels.xlsx"
    files = {f"images/{name}": b"\0\5" for name in litter.split()} | {"labels/._a.txt": b"\0\5"}
    folder_of(tmp_path, YOLO | files)
    dataset = read_dataset(tmp_path, ["scratch"])
    assert (len(dataset.examples), dataset.problems, dataset.notes, dataset.unlabelled) == (1, [], [], [])
    assert len(read_graded(tmp_path, {}, presume_good=True).require_sound().examples) == 1


def test_folders_and_tags_may_be_in_capitals(tmp_path):
    voc = VOC.replace("object", "Object").replace("<annotation>", '<annotation xmlns="urn:tool">')
    files = {"images/a.png": None, "IMAGES/a.PNG": png(), "LABELS/a.xml": voc}
    folder_of(tmp_path, files | {"IMAGES/Class_Map.YML": "scratch: dent"})
    (image,) = read_dataset(tmp_path / "IMAGES", ["dent"]).require_sound().examples
    assert image.classes.tolist() == [0]


def test_a_workbook_of_labels_in_the_folder_keeps_defects_out_of_anomaly_training(tmp_path):
    folder_of(tmp_path, {"images/a.png": None, "1.png": png(1), "2.png": png(2)})
    pl.DataFrame({"image": [1, 2], "result": ["ok", "nok"]}).write_excel(tmp_path / "labels.xlsx")
    (image,) = read_data(api.parse_usecase({"id": "a", "task": "anomaly"}), tmp_path).examples
    assert image.path.name == "1.png"


def test_a_last_row_that_only_looks_like_a_statistic_is_kept(tmp_path):
    assert len(read_table(tmp_path / "a.csv", b"operator,heat\nEva,1\nMax,2\n")) == 2


LAUGHS = "".join(f'<!ENTITY e{at + 1} "{f"&e{at};" * 10}">' for at in range(9))
PAST_A_LIMIT = {
    "declares XML entities": {
        "a.xml": f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]><annotation>&e9;</annotation>'
    },
    "nested too deeply": {"a.json": "[" * 1_000_000},
    "aliases": {"data.yaml": "a: &a [x, x]\nnames: [*a, *a]", "a.txt": ""},
    "limit of 256 KB": {"data.yaml": f"names: {json.dumps(['x'] * 100_000)}", "a.txt": ""},
}


@pytest.mark.parametrize("cause", PAST_A_LIMIT)
def test_a_label_file_past_a_limit_is_refused(tmp_path, cause):
    with pytest.raises(api.UserError, match=cause):
        read_dataset(folder_of(tmp_path, PAST_A_LIMIT[cause])).require_sound()


def test_a_table_that_would_fill_the_memory_is_refused_before_it_is_built(tmp_path, monkeypatch):
    with xlsxwriter.Workbook(tmp_path / "stray.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "heat")
        sheet.write("ZZ1048576", 1)
    (tmp_path / "empty.csv").write_text("a," * 4000 + "\n" * 100_000)
    pl.select(pl.repeat(True, 60_000_000).alias(name) for name in "ab").write_parquet(
        tmp_path / "flat.parquet"
    )
    for name in ("stray.xlsx", "empty.csv", "flat.parquet"):
        with pytest.raises(api.UserError, match="but the limits are"):
            read_table(tmp_path / name)

    monkeypatch.setattr("fedinspect.datasets.tables.cells.MAX_BYTES", 1 << 20)
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2 << 20))
    with pytest.raises(api.UserError, match="unpacked, it is above the limit"):
        read_table(tmp_path / "packed.xlsx")


def test_a_workbook_that_is_only_formatted_far_out_is_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["heat", 1.5])
        sheet.write_blank("XFD1048576", None, book.add_format({"bold": True}))
    assert read_table(tmp_path / "a.xlsx").numbers("heat").tolist() == [1.5]
