"""Named arrays on disk."""

import errno
from pathlib import Path

import safetensors.numpy

from fedinspect.shared_models.task import Arrays


def write_arrays(file: Path, arrays: Arrays, metadata: dict[str, str] | None = None) -> None:
    """Write without a copy in memory, failing as any other write does."""
    try:
        safetensors.numpy.save_file(arrays, file, metadata)
    except safetensors.SafetensorError as error:
        raise OSError(errno.EIO, str(error), str(file)) from error
