import numpy as np
import pytest
import safetensors.torch
import torch

from fedinspect.api import UserError
from fedinspect.api.conformity import translate
from fedinspect.datasets.images import encode, read_picture
from fedinspect.shared_models.translation.translator import Translator


def scene(random, tint=(1, 1, 1)):
    pixels, (x, y) = random.normal(170, 4, (64, 80, 3)), random.integers(40, size=2)
    pixels[y : y + 20, x : x + 20] -= 120
    return (pixels * tint).astype(np.uint8)


def test_scenes_and_gallery_take_on_the_plants_look_and_keep_their_parts(tmp_path):
    random, rendered, plant, out = (
        np.random.default_rng(0),
        tmp_path / "rendered",
        tmp_path / "plant",
        tmp_path / "out",
    )
    for folder in (rendered / "scenes", rendered / "gallery/knob/red", plant):
        folder.mkdir(parents=True)
    for number in range(8):
        (rendered / f"scenes/{number}.png").write_bytes(encode(scene(random), ".png"))
        (plant / f"{number}.jpg").write_bytes(encode(scene(random, (1, 0.9, 0.5))))
    (rendered / "scenes/0.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    (rendered / "gallery/knob/red/0.png").write_bytes(encode(np.full((17, 23, 3), 170, np.uint8), ".png"))

    translate(rendered, plant, out, steps=80)
    before, after = (read_picture(folder / "scenes/0.png").pixels.astype(float) for folder in (rendered, out))
    example = read_picture(out / "gallery/knob/red/0.png").pixels
    assert example.shape == (17, 23, 3)
    assert all(one[..., 0].mean() - one[..., 2].mean() > 25 for one in (after, example))
    assert np.corrcoef(before[..., 0].ravel(), after[..., 0].ravel())[0, 1] > 0.9
    assert (out / "scenes/0.txt").read_text() == "0 0.5 0.5 0.1 0.1\n"

    trained = (out / "translator.safetensors").stat().st_mtime_ns
    assert (
        translate(rendered, plant, out, steps=80) / "translator.safetensors"
    ).stat().st_mtime_ns == trained
    for place, message in ((out, "holds something else"), (plant / "out", "never written to")):
        with pytest.raises(UserError, match=message):
            translate(rendered, plant, place, steps=5)


def test_a_translator_of_format_1_goes_on_without_grain(tmp_path):
    stored = Translator().state_dict() | {"format": torch.tensor(1), "steps": torch.tensor(3)}
    del stored["generator.grain.weight"]
    safetensors.torch.save_file(stored, tmp_path / "old")
    translator, pixels = Translator(seed=1), scene(np.random.default_rng(0))
    translator.fit([pixels], [pixels], 3, tmp_path / "old")
    assert np.array_equal(translator.translate(pixels), pixels)
