"""Splits the project's dependencies into one list for each layer of the images: SOURCE OUT."""

import re
import sys
import tomllib
from pathlib import Path

TORCH = ("torch", "torchvision")
NEED_TORCH = ("torch", "timm", "ultralytics-opencv-headless")


def name_in(requirement: str) -> str:
    return re.split(r"[^\w-]", requirement)[0].lower()


def main(source: Path, out: Path) -> None:
    project = tomllib.loads((source / "pyproject.toml").read_text())["project"]
    needed = [*project["dependencies"], *project["optional-dependencies"]["opcua"]]
    pins = (source / "constraints.txt").read_text().splitlines()
    layers = {
        "inspection": [line for line in needed if name_in(line) not in NEED_TORCH],
        "torch": [line for line in pins if name_in(line) in TORCH],
        "training": [line for line in needed if name_in(line) in NEED_TORCH],
    }
    out.mkdir()
    (out / "constraints.txt").write_text("\n".join(pins))
    for name, lines in layers.items():
        (out / f"{name}.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
