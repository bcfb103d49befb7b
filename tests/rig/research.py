"""The worked examples, and data that their task learns in moments."""

from pathlib import Path

import cv2
import numpy as np

from fedinspect import api
from fedinspect.api.plugins import load_plugin

EXAMPLES = Path(__file__).parents[2] / "examples"
TASK, TRIMMED_MEAN = EXAMPLES / "brightness_task.py", EXAMPLES / "trimmed_mean.py"
load_plugin(TASK)
load_plugin(TRIMMED_MEAN)


def brightness(rounds=4, **settings):
    return api.parse_usecase(
        {"id": "parts", "task": "brightness", "training": {"rounds": rounds}, **settings}
    )


def write_parts(folder, count=60, seed=0):
    """Defective parts are a little darker."""
    random = np.random.default_rng(seed)
    for number in range(count):
        grade, level = ("nok", 110) if number % 2 else ("ok", 140)
        (folder / grade).mkdir(parents=True, exist_ok=True)
        pixels = random.normal(random.normal(level, 8), 30, (32, 32)).clip(0, 255)
        cv2.imwrite(str(folder / grade / f"part{number}.png"), pixels.astype(np.uint8))
    return folder


def saved(usecase, folder):
    (file := folder / "usecase.yaml").write_text(usecase.model_dump_json(exclude_unset=True))
    return file
