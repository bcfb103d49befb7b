import json
import subprocess
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from fedinspect.api import UserError
from fedinspect.api import conformity as api
from fedinspect.client.line.conformity.barcodes import read_codes
from fedinspect.client.line.conformity.comparison import Sighting, best_sightings, compare
from fedinspect.client.line.conformity.drawer import Match
from fedinspect.client.line.conformity.gallery import Example, Gallery
from fedinspect.client.line.conformity.parts_lists import TableOfLists, parts_lists
from fedinspect.client.line.conformity.sides import side_of, twins
from fedinspect.client.line.station import UnavailableError
from fedinspect.datasets.images import encode
from tests.rig.conformity import LEFT, RIGHT, add_examples, card, conformity_station, view
from tests.rig.line import stations_file


def checker_in(folder, **changes):
    return api.open_checker(stations_file(folder, conformity_station(folder, **changes)))


@pytest.fixture(scope="module")
def checker(tmp_path_factory):
    return checker_in(tmp_path_factory.mktemp("checker"))


def outcome(check):
    return check.verdict, {part.part: part.state for part in check.parts if part.state != "ok"}


@pytest.mark.parametrize(
    ("unit", "views", "expected"),
    [
        ("U1", {"left": view(LEFT), "right": view(RIGHT)}, ("ok", {})),
        (" u1 ", {"Left": view(LEFT), "right": view(RIGHT)}, ("ok", {})),
        ("", {"left": view(LEFT, "barred"), "right": view(code="U2")}, ("ok", {})),
        ("U1", {"left": view(LEFT, "barred"), "right": view()}, ("nok", {LEFT: "wrong", RIGHT: "missing"})),
        ("U2", {"left": view(LEFT, "barred"), "right": view(RIGHT)}, ("nok", {RIGHT: "extra"})),
        ("U1", {"left": view(RIGHT), "right": view(RIGHT)}, ("unsure", {LEFT: "unsure"})),
        ("U1", {"left": view(LEFT)}, ("unsure", {RIGHT: "unseen"})),
        ("U1", {"left": view(LEFT), "right": b"cut off"}, ("unsure", {RIGHT: "unseen"})),
        (
            "U1",
            {"left": view(LEFT), "right": encode(np.zeros((64, 64, 3), np.uint8))},
            ("unsure", {RIGHT: "unseen"}),
        ),
        ("U2", {"left": view(LEFT, "barred")}, ("unsure", {})),
        ("U3", {"left": view(LEFT), "right": view()}, ("unsure", {"seat": "unseen"})),
    ],
    ids=[
        "ok",
        "typed",
        "scanned",
        "faults",
        "extra",
        "mirrored",
        "no view",
        "broken",
        "blank",
        "unlisted view",
        "unknown part",
    ],
)
def test_a_unit_is_compared_with_its_list(checker, unit, views, expected):
    assert outcome(checker.check(views, unit)) == expected


def test_a_fixed_camera_corrects_left_and_right_and_a_free_one_does_not(checker, tmp_path):
    assert [one.part for one in checker.look({"left": view(RIGHT)})[0].sightings] == [LEFT]
    free = checker_in(tmp_path, views={}).check({"left": view(RIGHT)}, "U1")
    assert outcome(free) == ("unsure", {LEFT: "unseen"})


@pytest.mark.parametrize(
    ("views", "message"),
    [
        ({"left": view(LEFT)}, "No barcode"),
        ({"left": view(LEFT, code="U9")}, "no parts list for 'U9'"),
        ({"left": view(code="U1"), "right": view(code="U2")}, "U1 and U2"),
        ({"roof": view(code="U1")}, "left, right"),
    ],
    ids=["none", "unknown", "two", "view"],
)
def test_a_unit_that_cannot_be_told_gets_no_verdict(checker, views, message):
    with pytest.raises(UserError, match=message):
        checker.check(views)


def test_a_parts_own_code_does_not_hide_the_units(checker):
    assert checker.check({"left": view(code="LAMP-7"), "right": view(code="U2")}).unit == "U2"
    assert read_codes(card("WVW123", "Code128")) == ["WVW123"]


def test_a_new_variant_is_unsure_until_it_has_a_picture(tmp_path):
    checker, views = checker_in(tmp_path), {"left": view(LEFT, "framed"), "right": view(RIGHT)}
    assert outcome(checker.check(views, "U1")) == ("unsure", {LEFT: "unsure"})
    add_examples(tmp_path, LEFT, "framed", count=1)
    (tmp_path / "gallery" / LEFT / "framed" / "broken.jpg").write_bytes(b"no picture")
    assert checker.check(views, "U1").parts[0].reason == "framed in place of plain"


def test_the_three_nearest_vote():
    gallery = Gallery(lambda place: np.float32([place]))
    places = [("a", 0.10), ("b", -0.11), ("b", -0.13), ("a", 0.15), ("a", 0.16), ("a", 0.17)]
    gallery.update(Example("part", name, place, lambda place=place: place) for name, place in places)
    assert [gallery.match("Part", place).variant for place in (0, 0.05)] == ["b", "a"]
    assert (gallery.match("part", 0.12).familiar, gallery.match("part", 1).familiar) == (True, False)


def test_across_views_the_lowest_ratio_of_distance_to_confidence_wins():
    figures = {"nearest": (0.2, 0.3), "best": (0.3, 0.8), "surest": (0.5, 0.99)}
    seen = [
        Sighting("part", name, sure, True, (), Match(name, far, True))
        for name, (far, sure) in figures.items()
    ]
    assert best_sightings(seen)["part"].view == "best"


@pytest.mark.parametrize(
    ("listed", "views", "state"),
    [
        ("a", "aab", "ok"),
        ("a", "abb", "unsure"),
        ("a", "baa", "unsure"),
        ("a", "bba", "wrong"),
        (None, "aa", "extra"),
        (None, "a", "unsure"),
        (None, "??", "unsure"),
        (None, "?", None),
    ],
)
def test_one_of_three_views_does_not_overrule_the_others(listed, views, state):
    """Each letter is a view's variant, the nearest first; `?` is a faint sighting."""
    gallery = Gallery(np.float32)
    gallery.update(Example("part", name, name, lambda name=name: [name == "a", name == "b"]) for name in "ab")
    seen = [
        Sighting("part", str(at), 0.9, name != "?", (), Match(name, 1 + at, True))
        for at, name in enumerate(views)
    ]
    findings = compare({"part": listed} if listed else {}, seen, ["part"], {"part": 3}, gallery)
    assert [one.state for one in findings] == ([state] if state else [])


def test_what_varies_within_a_variant_does_not_outweigh_what_makes_it():
    random = np.random.default_rng(0)

    def picture(variant):
        return np.append(random.normal(0, 1, 30), variant + random.normal(0, 0.02))

    gallery = Gallery(np.float32)
    gallery.update(Example("part", str(n % 2), n, partial(np.copy, picture(n % 2))) for n in range(120))
    assert sum(gallery.match("part", picture(n % 2)).variant == str(n % 2) for n in range(100)) >= 95


def test_barcodes_that_a_spreadsheet_took_for_numbers_are_found_or_refused(tmp_path):
    (file := tmp_path / "parts.csv").write_text("unit,lamp\n12345,LED\n")
    lists = TableOfLists(file)
    assert (lists.find("0012345").parts, lists.find("123450")) == ({"lamp": "LED"}, None)
    file.write_text("unit;lamp\n12345;LED\n4,00638E+12;bulb\n")
    with pytest.raises(UserError, match="row 3: a spreadsheet has rounded"):
        lists.find("12345")


def test_names_tell_sides():
    names = [
        "front_left_door",
        "front_right_door",
        "mirrorLeft",
        "Mirror Right",
        "back_left_door",
        "bright_trim",
    ]
    assert [side_of(name) for name in names] == ["left", "right", "left", "right", "left", "other"]
    assert twins(names) == {names[at]: names[at ^ 1] for at in range(4)}


def test_a_table_has_a_row_a_part_or_a_row_a_unit_and_may_change(tmp_path):
    file = tmp_path / "parts.csv"
    file.write_text("Parts lists\nVIN;Part;Variant\n007;lamp;010\n007;seat;\n007;hook;-\n7;lamp;NA\n")
    lists = TableOfLists(file)
    assert (lists.find("007").parts, lists.find("07")) == ({"lamp": "010", "seat": ""}, None)
    assert lists.find("7").parts == {"lamp": "NA"}
    file.write_text("unit,lamp,seat\n007,LED,\n008,bulb,cloth\n")
    assert lists.find("007").parts == {"lamp": "LED"}
    for text, message in (
        ("unit,part,variant\n007,lamp,a\n007,Lamp,b", "twice"),
        ("unit,part,variant\n007,lamp,a\n,seat,b", "row 3"),
        ("unit,part,variant", "no parts lists"),
    ):
        file.write_text(text)
        with pytest.raises(UserError, match=message):
            lists.find("007")


def test_the_plants_endpoint_gives_the_list(tmp_path):
    answers = {
        "/units/A%2F1%3F": (200, json.dumps({"parts": [{"part": "lamp", "variant": 7, "price": 3}]})),
        "/units/odd": (200, "<html>"),
        "/units/down": (500, ""),
    }

    class Plant(BaseHTTPRequestHandler):
        def do_GET(self):
            code, text = (
                answers.get(self.path, (404, ""))
                if self.headers["authorization"] == "Bearer secret"
                else (401, "")
            )
            self.send_response(code)
            self.end_headers()
            self.wfile.write(text.encode())

    (tmp_path / "token").write_text("secret\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), Plant) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/units/{{unit}}"
        lists = parts_lists(api.Conformity(parts=url, token_file=tmp_path / "token"))
        assert (lists.find("A/1?").parts, lists.find("B")) == ({"lamp": "7"}, None)
        with pytest.raises(UserError, match="must answer like"):
            lists.find("odd")
        with pytest.raises(UnavailableError, match="status 500"):
            lists.find("down")
        server.shutdown()


def test_the_command_checks_a_folder_without_torch(tmp_path):
    stations = stations_file(tmp_path, conformity_station(tmp_path))
    (tmp_path / "unit").mkdir()
    (tmp_path / "unit/left.png").write_bytes(view(LEFT, code="U1"))
    (tmp_path / "unit/right.PNG").write_bytes(view())
    program = "import sys; sys.modules['torch'] = None; from fedinspect.cli import main; main()"
    arguments = ["conformity", "check", stations, tmp_path / "unit", "--json", "--home", tmp_path]
    result = json.loads(subprocess.check_output([sys.executable, "-c", program, *arguments]))
    assert (result["unit"], result["verdict"], result["missing"]) == ("U1", "nok", [RIGHT])
