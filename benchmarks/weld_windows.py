"""Cuts the ten weld radiographs into windows, as three plants and a test set for `graded_training`.

A window is defective if its mask has a flaw of at least 100 pixels, and good if it has none; the
rest are left out. Each strip goes whole to one place: every third to test/.
"""

import argparse
from pathlib import Path

import cv2

ASPECT, LEAST_FLAW = 1.05, 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with images/ and masks/")
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    training = 0
    for number, file in enumerate(sorted((options.data / "images").iterdir())):
        strip, mask = (
            cv2.imread(str(options.data / kind / file.name), cv2.IMREAD_GRAYSCALE)
            for kind in ("images", "masks")
        )
        place = "test" if number % 3 == 1 else f"plant-{'abc'[(training := training + 1) % 3]}"
        step = round(ASPECT * strip.shape[0])
        for start in range(0, strip.shape[1] - step + 1, step // 4):
            flawed = cv2.countNonZero(mask[:, start : start + step])
            if not 0 < flawed < LEAST_FLAW:
                (folder := options.out / place / ("nok" if flawed else "ok")).mkdir(
                    parents=True, exist_ok=True
                )
                cv2.imwrite(str(folder / f"{file.stem}_window{start}.png"), strip[:, start : start + step])


if __name__ == "__main__":
    main()
