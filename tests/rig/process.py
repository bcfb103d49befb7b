"""A real process release, trained in a second or two."""

from fedinspect import api
from fedinspect.datasets.scenes.moulding import FAULTS, FEATURES, moulded_parts, write_parts


def process_usecase(**settings):
    fields = {"id": "moulding", "task": "process", "result": "result", "features": FEATURES}
    return api.parse_usecase(fields | {"training": {"rounds": 40}} | settings)


def process_release(folder, seed=0):
    """Return the release's folder. It is trained on `folder / "parts.csv"`."""
    table = write_parts(folder / "parts", moulded_parts(FAULTS, 1500, seed))
    return api.simulate(process_usecase(), [table], seed=seed, out=folder / "run").folder / "release"


GOOD_ROW = dict(zip(FEATURES, ("ABS", 240, 60, 900, 1500, 18, 120, 45), strict=True))
BAD_ROW = GOOD_ROW | {"injection pressure": 1020, "clamping force": 1360}
NEW_ROW = GOOD_ROW | {"screw speed": 200}
