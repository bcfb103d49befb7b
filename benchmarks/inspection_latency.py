"""Milliseconds from a file's bytes to a verdict, one part at a time."""

import argparse
import statistics
import time
from pathlib import Path

from benchmarks.report import report
from fedinspect.api import open_inspector


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path)
    parser.add_argument("image", type=Path)
    parser.add_argument(
        "--scan", type=int, nargs=2, metavar=("WIDTH", "HEIGHT"), help="make it a 16-bit PNG of this size"
    )
    options = parser.parse_args()
    content, inspector = options.image.read_bytes(), open_inspector(options.release)
    if options.scan:
        import cv2  # after fedinspect, which sets up NumPy's threads as in the commands

        scan = cv2.resize(
            cv2.imread(str(options.image), cv2.IMREAD_GRAYSCALE).astype("uint16") * 257, options.scan
        )
        content = cv2.imencode(".png", scan)[1].tobytes()
    milliseconds = []
    for _ in range(45):
        started = time.perf_counter()
        assert inspector.inspect(content).verdict != "error"
        milliseconds.append(1000 * (time.perf_counter() - started))
    report(
        image_size=inspector.release.manifest.inference["image_size"],
        median_ms=round(statistics.median(milliseconds[5:]), 1),
    )


if __name__ == "__main__":
    main()
