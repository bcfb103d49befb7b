"""Between the protocol's tensors and the line's parts and verdicts."""

import json
import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fedinspect.client.line.history.verdicts import Record
from fedinspect.client.line.station import Part
from fedinspect.errors import UserError
from fedinspect.shared_models.inspection import Inspector

MAX_BATCH = 64
MAX_INPUTS = 5000
OUTPUTS = {
    "verdict": "BYTES", "score": "FP64", "reason": "BYTES", "lab": "BYTES", "id": "INT64", "json": "BYTES",
}  # fmt: skip
_NUMBERS = {
    "BOOL": "?", "UINT8": "u1", "UINT16": "<u2", "UINT32": "<u4", "UINT64": "<u8", "INT8": "i1",
    "INT16": "<i2", "INT32": "<i4", "INT64": "<i8", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8",
}  # fmt: skip


def inputs_of(inspector: Inspector) -> dict[str, str]:
    """Return the datatype of each input; each has one value a part."""
    if inspector.takes == "image":
        return {"image": "BYTES"}
    return {name: "FP64" if kind == "number" else "BYTES" for name, kind in inspector.parameters.items()}


def _strings(raw: bytes) -> list[bytes]:
    """Each is led by its length in four bytes."""
    strings, at = list[bytes](), 0
    while at < len(raw) and len(strings) <= MAX_BATCH:
        start = at + 4
        at = start + int.from_bytes(raw[at:start], "little")
        if at > len(raw):
            raise ValueError("a string is cut off")
        strings.append(raw[start:at])
    return strings


def _array(tensor: Any, raw: bytes | None) -> NDArray[Any]:
    listed = next((values for _, values in tensor.contents.ListFields()), ())
    try:
        if tensor.datatype == "BYTES":
            values = np.array(list(listed) if raw is None else _strings(raw), object)
        else:
            kind = _NUMBERS[tensor.datatype]
            values = np.array(listed, kind) if raw is None else np.frombuffer(raw, kind)
        return values.reshape(tuple(tensor.shape))
    except (ValueError, KeyError, OverflowError) as error:
        raise UserError(
            f"The input '{tensor.name}' does not match its datatype and shape, or has over {MAX_BATCH} parts."
        ) from error


def _files(images: NDArray[Any]) -> list[bytes]:
    """Pixels become a lossless file, so that what is stored is what was judged."""
    if images.dtype == object:
        return list(images.ravel())
    batch = images[..., None] if images.ndim == 2 else images
    batch = batch[None] if batch.ndim == 3 else batch
    if (
        batch.dtype not in (np.uint8, np.uint16)
        or batch.ndim != 4
        or batch.shape[3] not in (1, 3)
        or not batch.size
    ):
        raise UserError("An image is a file's BYTES, or UINT8 or UINT16 pixels of height x width x RGB.")
    suffix = ".bmp" if batch.dtype == np.uint8 else ".tif"
    return [cv2.imencode(suffix, pixels[..., ::-1])[1].tobytes() for pixels in batch[: MAX_BATCH + 1]]


def _plain(value: object) -> object:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return None if isinstance(value, float) and math.isnan(value) else value


def parts_in(request: Any, inspector: Inspector) -> list[Part]:
    if len(request.inputs) > MAX_INPUTS:
        raise UserError(f"A request holds at most {MAX_INPUTS} inputs.")
    if len(request.raw_input_contents) not in (0, len(request.inputs)):
        raise UserError("The request's raw contents are not one for each input.")
    arrays = {
        tensor.name: _array(tensor, raw)
        for tensor, raw in zip_longest(request.inputs, request.raw_input_contents)
    }
    ids = arrays.pop("part_id", None)
    contents: list[Any]
    if inspector.takes == "image":
        if "image" not in arrays:
            raise UserError("The request has no input 'image'.")
        contents = _files(arrays["image"])
    else:
        if len({array.size for array in arrays.values()}) != 1:
            raise UserError("Each parameter is an input with one value for each part.")
        columns = [array.ravel()[: MAX_BATCH + 1].tolist() for array in arrays.values()]
        contents = [dict(zip(arrays, map(_plain, row), strict=True)) for row in zip(*columns, strict=True)]
    if not 0 < len(contents) <= MAX_BATCH or (ids is not None and ids.size != len(contents)):
        raise UserError(f"A request holds 1 to {MAX_BATCH} parts, and 'part_id' one value for each.")
    names = [request.id * (len(contents) == 1)] * len(contents) if ids is None else ids.ravel().tolist()
    return [Part(content, str(_plain(name)), "grpc") for content, name in zip(contents, names, strict=True)]


def packed(output: str, records: Sequence[Record]) -> bytes:
    """A verdict without a score has NaN for it."""
    if (datatype := OUTPUTS[output]) != "BYTES":
        return np.array([record[output] for record in records], _NUMBERS[datatype]).tobytes()
    texts = [
        (json.dumps(record) if output == "json" else record[output] or "").encode() for record in records
    ]
    return b"".join(len(text).to_bytes(4, "little") + text for text in texts)
