"""Cuts weld radiographs into labelled windows, for `graded_training seam`.

Every strip has flaws, so a window is the part: defective if the mask marks at least 30 of its pixels,
good if none, and else left out. Windows cover only the rows in which the strip has flaws, so that good
ones show the weld and not the plate. A strip goes whole to one plant or to test/.
"""

import argparse
from itertools import cycle, product
from pathlib import Path

import cv2
import numpy as np

from fedinspect.files import write_file

WIDTH, HEIGHT = 256, 128
FEWEST_FLAWED_PIXELS = 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with images/ and masks/")
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    plants = cycle(("plant-a", "plant-b", "plant-c"))
    for number, file in enumerate(sorted((options.data / "images").glob("*.png")), start=1):
        strip = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)
        flawed = cv2.imread(str(options.data / "masks" / file.name), cv2.IMREAD_GRAYSCALE) > 0
        owner = "test" if number % 3 == 0 else next(plants)
        top, bottom = np.percentile(np.nonzero(flawed)[0], (5, 95)).astype(int)
        rows = range(max(0, top - HEIGHT // 4), min(bottom, len(strip) - HEIGHT + 1), HEIGHT)
        for y, x in product(rows, range(0, strip.shape[1] - WIDTH + 1, WIDTH)):
            window = np.s_[y : y + HEIGHT, x : x + WIDTH]
            if not 0 < (marked := flawed[window].sum()) < FEWEST_FLAWED_PIXELS:
                name = options.out / owner / ("nok" if marked else "ok") / f"{file.stem}-{y}-{x}.png"
                write_file(name, cv2.imencode(".png", strip[window])[1].tobytes())


if __name__ == "__main__":
    main()
