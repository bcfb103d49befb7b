"""`conformity translate`: from the output of `synth` to the same, with the look of a plant's pictures."""

import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fedinspect.datasets.drawing import captioned, sheet
from fedinspect.datasets.folders import files_under, pictures_under
from fedinspect.datasets.images import IMAGE_SUFFIXES, Pixels, Size, encode, fit, is_blank, read_picture
from fedinspect.errors import UserError
from fedinspect.files import new_folder, remove_leftovers, require_outside, write_file
from fedinspect.progress import tracked
from fedinspect.threads import ahead

DEFAULT_STEPS = 2000
TRANSLATOR = "translator.safetensors"
_PIXELS_IN_MEMORY = 150_000_000
"""Of each side; more pictures than that are sampled."""


def _pictures_in(folder: Path) -> list[Path]:
    files = pictures_under(folder)
    if not files:
        raise UserError(f"{folder} holds no pictures.")
    return files


def _sample(files: Sequence[Path], size: Size, least: int) -> list[Pixels]:
    chosen = files[:: 1 + len(files) * size[0] * size[1] // _PIXELS_IN_MEMORY]
    read = ahead(lambda file: fit(read_picture(file, enough=size), size), chosen)
    usable = [
        one
        for one in tracked(read, "Reading", len(chosen))
        if min(one.shape[:2]) >= least and not is_blank(one)
    ]
    if not usable:
        raise UserError(
            f"The pictures in {files[0].parent} are blank, or too narrow. Use whole views of units."
        )
    return usable


def _claim(out: Path, inputs: Sequence[Pixels], settings: str) -> None:
    digest = hashlib.sha256(settings.encode())
    for pixels in inputs:
        digest.update(np.ascontiguousarray(pixels).data)
    marker = out / ".inputs"
    if (
        marker.read_text("ascii") != digest.hexdigest()
        if marker.exists()
        else out.exists() and any(out.iterdir())
    ):
        raise UserError(f"{out} holds something else. Remove it, or choose another folder with --out.")
    write_file(marker, digest.hexdigest().encode())
    remove_leftovers(out)


def translate(
    rendered: Path, pictures: Path, out: Path, *, steps: int = DEFAULT_STEPS, seed: int = 0
) -> Path:
    """Write `scenes/` and `gallery/` again, and `preview.jpg`. Called again, it goes on where it stopped."""
    from fedinspect.shared_models.translation.translator import PATCH, Translator  # checking needs no torch

    if not (rendered / "scenes").is_dir():
        raise UserError(f"{rendered} has no scenes/. Name the folder that 'fedinspect synth' wrote.")
    require_outside(out, [rendered, pictures])
    scenes = _pictures_in(rendered / "scenes")
    size = read_picture(scenes[0]).size
    source, target = (
        _sample(scenes, size, PATCH),
        _sample(_pictures_in(pictures), (max(size), max(size)), PATCH),
    )
    _claim(out, [*source, *target], f"{steps} {seed}")
    translator = Translator(seed)
    translator.fit(source, target, steps, out / TRANSLATOR)
    for name in ("scenes", "gallery"):
        if (rendered / name).is_dir() and not (out / name).exists():
            files = list(files_under(rendered / name))
            with new_folder(out / name) as folder:
                for file in tracked(files, f"Translating the {name}", len(files), "file"):
                    copy = folder / file.relative_to(rendered / name)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    if file.suffix.lower() in IMAGE_SUFFIXES:
                        suffix = ".png" if file.suffix.lower() == ".png" else ".jpg"
                        copy.write_bytes(encode(translator.translate(read_picture(file).pixels), suffix))
                    else:
                        shutil.copyfile(file, copy)
    tiles = [
        captioned(pixels, text)
        for before, real in zip(source[:3], target[:: 1 + len(target) // 4], strict=False)
        for pixels, text in (
            (before, "rendered"),
            (translator.translate(before), "translated"),
            (real, "the plant's"),
        )
    ]
    write_file(out / "preview.jpg", encode(sheet(tiles, 3)))
    return out
