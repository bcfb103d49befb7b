import os

import numpy as np
import pytest

from fedinspect.api import line as api
from fedinspect.client.line.sources import events, hot_folder, lookout
from fedinspect.client.line.sources.endings import is_sealed
from fedinspect.client.line.sources.files import Arrival
from fedinspect.client.line.sources.seen import SeenFiles
from fedinspect.datasets.images import encode
from fedinspect.datasets.video import VideoFile
from tests.rig.federation import until
from tests.rig.line import camera, picture, pixels, serving

FOLDER = {"source": "share", "settle": 0.02, "deadline": 60}


@pytest.fixture
def share(tmp_path, monkeypatch):
    monkeypatch.setattr(hot_folder, "PATIENCE", 10**6)
    (tmp_path / "share/night").mkdir(parents=True)
    return tmp_path / "share"


def judged(client, count):
    until(lambda: len(client.verdicts()) >= count)
    return [(verdict["part_id"], verdict["verdict"]) for verdict in client.verdicts()]


def test_each_file_is_handled_once_across_restarts(tmp_path, share):
    (share / "night/Stück 1.PNG").write_bytes(picture(150))
    (share / ".hidden.png").write_bytes(picture())
    (share / "Thumbs.db").write_bytes(b"other")
    with serving(tmp_path, FOLDER) as client:
        assert judged(client, 1) == [("Stück 1", "nok")]
    os.utime(share / "night/Stück 1.PNG", (1, 1))  # as when a share is restored
    (share / "2.png").write_bytes(picture())
    with serving(tmp_path, FOLDER) as client:
        assert judged(client, 2) == [("Stück 1", "nok"), ("2", "ok")]
        (share / "2.png").write_bytes(picture(150))  # a camera that uses one name
        assert judged(client, 3)[2:] == [("2", "nok")]


@pytest.mark.parametrize(("suffix", "padded"), [(".png", False), (".jpg", True), (".bmp", True)])
def test_a_half_written_file_is_waited_for(tmp_path, share, suffix, padded):
    whole = picture(150, suffix=suffix)
    (share / f"slow{suffix}").write_bytes(whole[:1500].ljust(len(whole) * padded, b"\0"))
    with serving(tmp_path, FOLDER) as client:
        (share / "later.png").write_bytes(picture())
        assert judged(client, 1) == [("later", "ok")]
        (share / f"slow{suffix}").write_bytes(whole)
        assert judged(client, 2)[1:] == [("slow", "nok")]


@pytest.mark.parametrize("suffix", [".jpg", ".bmp", ".tif"])
def test_a_copy_that_stalls_with_a_block_missing_is_waited_for_but_black_is_not(tmp_path, suffix):
    def looks_whole(content):
        return Arrival(tmp_path / f"a{suffix}", len(content), content).looks_whole()

    noise = np.random.default_rng(0).integers(1, 256, (200, 200, 3), np.uint8)
    whole = encode(noise, suffix)
    assert looks_whole(whole)
    assert not looks_whole(whole[:8192] + bytes(4096) + whole[12288:])
    noise[50:150] = 0
    assert looks_whole(encode(noise, suffix))


def test_a_file_that_is_never_finished_ends_as_an_error(tmp_path, share, monkeypatch):
    monkeypatch.setattr(hot_folder, "PATIENCE", 2)
    (share / "a.jpg").write_bytes(picture(suffix=".jpg")[:1500].ljust(9000, b"\0"))
    (share / "b.png").touch()
    (share / "c.mp4").write_bytes(b"no video")
    with serving(tmp_path, FOLDER) as client:
        assert sorted(judged(client, 3)) == [("a", "error"), ("b", "error"), ("c", "error")]


def test_a_vanished_share_is_an_alarm_and_its_files_are_not_new_afterwards(tmp_path, share, monkeypatch):
    (share / "1.png").write_bytes(picture())
    monkeypatch.setattr(lookout, "_mount_of", lambda path: path if (path / "1.png").exists() else tmp_path)
    with serving(tmp_path, FOLDER) as client:
        judged(client, 1)
        for leaves_its_mount_point in (False, True):
            share.rename(tmp_path / "away")
            if leaves_its_mount_point:
                share.mkdir()
                client.line.alarms.set("press", "source", None)
            until(lambda: client.get("/health").status_code == 503 and client.alarms() == ["source"])
            (tmp_path / "away").replace(share)
            until(lambda: not client.alarms())
        (share / "2.png").write_bytes(picture())
        assert judged(client, 2) == [("1", "ok"), ("2", "ok")]


def test_a_video_is_inspected_at_its_interval_and_resumed_where_it_stopped(tmp_path):
    video = VideoFile(tmp_path / "belt.mp4", 10)
    for frame in range(20):
        video.write(pixels(150 * (frame == 10)))
    video.close()
    station = FOLDER | {"source": "belt.mp4", "every": 0.5}
    expected = [("belt#0", "ok"), ("belt#5", "ok"), ("belt#10", "nok"), ("belt#15", "ok")]
    with serving(tmp_path, station) as client:
        assert judged(client, 4) == expected
    client.home.database.run("DELETE FROM verdicts WHERE id > 2")
    client.home.database.run("UPDATE seen_files SET parts = 2, stamp = ''")
    with serving(tmp_path, station) as client:
        assert judged(client, 4) == expected


def test_a_camera_is_inspected_live_and_its_loss_is_an_alarm(tmp_path):
    with camera() as shown, serving(tmp_path, {"source": shown.url, "every": 0.05, "deadline": 60}) as client:
        assert judged(client, 1)[0][1] == "ok"
        shown.frame = None
        until(lambda: client.alarms() == ["source"])
        shown.frame = picture(150, suffix=".jpg")
        until(lambda: client.verdicts(verdict="nok") and not client.alarms())
        assert "secret" not in str([*api.history(client.home), client.station()])


def test_a_file_that_is_moved_to_an_archive_is_not_a_new_part(tmp_path, share):
    (share / "1.png").write_bytes(picture())
    with serving(tmp_path, FOLDER) as client:
        judged(client, 1)
    (share / "1.png").rename(share / "night/1.png")
    os.link(share / "night/1.png", share / "night/2.png")  # alike in all but its name
    with serving(tmp_path, FOLDER) as client:
        until(lambda: client.verdicts(part_id="2"))
        assert judged(client, 2) == [("1", "ok"), ("2", "ok")]


def test_a_file_that_was_finished_while_it_was_read_is_known_after_its_move(tmp_path, share, monkeypatch):
    stamps, station = [(0, 0)], {"source": "share", "deadline": 60}
    monkeypatch.setattr(hot_folder, "SETTLE", 10**4)
    monkeypatch.setattr(
        hot_folder, "stamp_of", lambda name: stamps.pop() if stamps else lookout.stamp_of(name)
    )
    (share / "1.png").write_bytes(picture())
    with serving(tmp_path, station) as client:
        judged(client, 1)
    (share / "1.png").rename(share / "night/1.png")
    (share / "2.png").write_bytes(picture(150))
    with serving(tmp_path, station) as client:
        until(lambda: client.verdicts(part_id="2"))
        assert judged(client, 2) == [("1", "ok"), ("2", "nok")]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp"])
def test_no_unfinished_picture_passes_for_whole(suffix):
    whole = picture(150, suffix=suffix)
    if suffix == ".jpg":  # a thumbnail, with an end mark of its own
        whole = whole[:2] + b"\xff\xe1" + (len(whole) + 2).to_bytes(2) + whole + whole[2:]
    assert is_sealed(whole)
    for end in range(len(whole) - 3):
        assert not is_sealed(whole[:end])
        assert end % 61 or not is_sealed(whole[:end].ljust(len(whole), b"\0"))
    assert not is_sealed(whole[:-1024] + bytes(512) + whole[-512:])
    assert [is_sealed(text) for text in (b'{"a": {"b": 1}}', b'{"a": {"b": 1}', b"")] == [True, False, False]


def test_a_whole_picture_does_not_wait_and_is_judged_once_though_it_gains_a_trailer(
    tmp_path, share, monkeypatch
):
    monkeypatch.setattr(hot_folder, "SETTLE", 600)
    with serving(tmp_path, {"source": "share", "deadline": 60}) as client:
        (share / "no end mark.tif").write_bytes(picture(suffix=".tif"))
        (share / "a.tmp.jpg").write_bytes(picture(suffix=".jpg"))
        (share / "half.png").write_bytes(picture()[:-1])
        (share / "night/a.jpg").write_bytes(whole := picture(150, suffix=".jpg"))
        assert judged(client, 1) == [("a", "nok")]
        (share / "night/a.jpg").write_bytes(whole + whole)
        until(lambda: client.home.database.row("SELECT * FROM seen_files WHERE size = ?", 2 * len(whole)))
        assert judged(client, 1) == [("a", "nok")]


@pytest.mark.parametrize("blind", ["_sweep", "_new_files"])
def test_files_are_found_on_a_share_that_sends_no_events(tmp_path, share, monkeypatch, blind):
    monkeypatch.setattr(events.Events, "follow", lambda _: None)
    monkeypatch.setattr(lookout.Lookout, blind, lambda _: ())
    monkeypatch.setattr(lookout, "_SWEEP_REST", 0)
    with serving(tmp_path, FOLDER) as client:
        for count, name in enumerate(("1.png", "night/2.png", "night/late/3.png"), start=1):
            (share / name).parent.mkdir(exist_ok=True)
            (share / name).write_bytes(picture())
            assert judged(client, count)[-1] == (str(count), "ok")


def test_a_file_is_forgotten_only_once_it_has_been_gone_for_a_week(tmp_path, share):
    for name in "12":
        (share / f"{name}.png").write_bytes(picture())
    with serving(tmp_path, FOLDER) as client:
        judged(client, 2)
    seen, names = SeenFiles(client.home, "press"), [str(share / f"{name}.png") for name in "12"]
    for _ in range(2):
        seen.forget_the_gone(set())
    assert (seen.finished, all(map(seen.progress, names))) == ({}, True)
    client.home.database.run("UPDATE seen_files SET gone_since = 1")
    seen.forget_the_gone(names[:1])
    assert [bool(seen.progress(name)) for name in names] == [True, False]
