"""Units for the spot detector: red is a left lamp, green a right one, and a pattern is the variant."""

import json

import numpy as np
import zxingcpp

from fedinspect.api import open_inspector
from fedinspect.datasets.crops import crop
from fedinspect.datasets.images import decode, encode
from fedinspect.shared_models.release import MANIFEST
from tests.rig.line import point, spot_release

LEFT, RIGHT = "left_lamp", "right_lamp"
LISTS = {
    "U1": {LEFT: "plain", RIGHT: "plain"},
    "U2": {LEFT: "barred"},
    "U3": {LEFT: "plain", "seat": "leather"},
}
CAMERAS = {"left": [LEFT], "right": [RIGHT]}


def lamp_release(folder, **options):
    release = spot_release(folder, **options)
    manifest = json.loads((release.folder / MANIFEST).read_text())
    manifest["usecase"]["classes"] = {LEFT: "neutral", RIGHT: "neutral"}
    (release.folder / MANIFEST).write_text(json.dumps(manifest))
    return release


def card(text, kind="QRCode"):
    code = zxingcpp.create_barcode(text, getattr(zxingcpp.BarcodeFormat, kind))
    return np.asarray(zxingcpp.write_barcode_to_image(code, scale=2))[..., None].repeat(3, axis=2)


def view(part=None, variant="plain", code=None, seed=0):
    pixels = np.random.default_rng(seed).integers(70, 80, (128, 128, 1), np.uint8).repeat(3, axis=2)
    if part:
        pixels[80:96, 80:96, int(part == RIGHT)] += 170
    if variant == "barred":
        pixels[66:76, 66:110] = 255
    if variant == "framed":
        pixels[66:110, 66:110] *= np.uint8(pixels[66:110, 66:110].max(axis=2, keepdims=True) > 100)
    if code:
        pixels[:58, :58] = card(code)
    return encode(pixels, ".png")


def add_examples(folder, part, variant, count=3):
    (folder / "gallery" / part / variant).mkdir(parents=True)
    for seed in range(1, count + 1):
        picture = decode(view(part, variant, seed=seed))
        box = open_inspector(folder / "current").inspect(picture).findings["detections"][0]["box"]
        (folder / "gallery" / part / variant / f"{seed}.png").write_bytes(encode(crop(picture, box), ".png"))


def conformity_station(folder, **changes):
    """Return a station's settings, for `serving` or `stations_file`."""
    point(folder / "current", lamp_release(folder / "v1"))
    rows = [f"{unit},{part},{variant}" for unit, parts in LISTS.items() for part, variant in parts.items()]
    (folder / "parts.csv").write_text("\n".join(["unit,part,variant", *rows]))
    for part in (LEFT, RIGHT):
        for variant in ("plain", "barred"):
            add_examples(folder, part, variant)
    return {"conformity": {"parts": "parts.csv", "gallery": "gallery", "views": CAMERAS} | changes}


def send(client, unit="", **views):
    files = {name: (f"{name}.png", content) for name, content in views.items()}
    return client.post("/v1/units/inspect", params={"unit": unit}, files=files)
