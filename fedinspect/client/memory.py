"""What a plant keeps between rounds: its optimiser's state and its carried rounding error."""

import secrets
from collections.abc import Collection
from pathlib import Path

import safetensors.numpy

from fedinspect.federation.array_files import write_arrays
from fedinspect.files import replacing
from fedinspect.progress import log
from fedinspect.shared_models.task import Arrays


class RoundMemory:
    """Each update's state is a file named by its receipt. It counts once the coordinator lists it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def settle(self, counted: Collection[str]) -> None:
        """Forget the state of updates that were not counted, or were followed by one that was."""
        for file in self._folder.glob("*"):
            if file.name not in counted:
                file.unlink()

    def recall(self) -> Arrays:
        for file in self._folder.glob("*"):
            try:
                state: Arrays = safetensors.numpy.load_file(file)
            except safetensors.SafetensorError:
                log.warning("%s is damaged; the optimiser starts afresh.", file)
            else:
                return state
        return {}

    def propose(self, state: Arrays) -> str:
        """Return the receipt of a new update. A power cut may cost this state, but never the run."""
        receipt = secrets.token_hex(8)
        with replacing(self._folder / receipt, durable=False) as scratch:
            write_arrays(scratch, state)
        return receipt
