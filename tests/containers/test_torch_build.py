"""Which torch an image asks for, with stand-ins for the installers."""

import subprocess

import pytest

from tests.rig.federation import REPOSITORY


def install(folder, build, uv_exit=0):
    for tool, code in (("pip", 0), ("uv", uv_exit), ("python", 0)):
        (folder / tool).write_text(f'#!/bin/sh\necho {tool} "$@"\nexit {code}\n')
        (folder / tool).chmod(0o755)
    arguments = ["/bin/sh", REPOSITORY / "docker" / "torch.sh", build, "torch.txt"]
    return subprocess.run(arguments, env={"PATH": str(folder)}, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("build", "asked"),
    [
        ("cpu", "--torch-backend cpu"),
        ("cuda", "pip install --requirement"),
        ("file:///wheels", "--index-url file:///wheels"),
    ],
)
def test_each_build_comes_from_one_place(tmp_path, build, asked):
    done = install(tmp_path, build)
    (line,) = (line for line in done.stdout.splitlines() if "torch.txt" in line)
    assert (asked in line, done.returncode) == (True, 0)


@pytest.mark.parametrize(("build", "remedy"), [("cpu", "Set TORCH to"), ("gpu", "must be cpu, cuda")])
def test_build_that_cannot_be_had_stops_with_a_remedy(tmp_path, build, remedy):
    done = install(tmp_path, build, uv_exit=2)
    assert (remedy in done.stderr, done.returncode) == (True, 1)
