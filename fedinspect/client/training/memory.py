"""What a plant keeps between rounds: the shared model, its optimiser's state and its rounding error."""

import secrets
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from fedinspect.client.training.records import DeclinedError
from fedinspect.federation.array_files import write_arrays
from fedinspect.federation.downlink import apply_change, weights_hash
from fedinspect.federation.messages import Failure, Showing, model_in
from fedinspect.files import replacing
from fedinspect.progress import log
from fedinspect.shared_models.task import Arrays, SharedModel


class ModelCopy:
    def __init__(self) -> None:
        self._model, self._hash = SharedModel(np.empty(0, np.float32), {}), ""

    def catch_up(self, shown: Showing, arrays: Arrays) -> SharedModel | None:
        """Take over the shared weights, and return them if they now have the announced hash."""
        if self._hash != shown.model:
            if "weights" in arrays:
                model = model_in(arrays)
            elif self._hash == shown.base:
                model = replace(self._model, weights=apply_change(self._model.weights, arrays))
            else:
                return None
            if not np.isfinite(model.weights).all():
                raise DeclinedError(Failure.MODEL, "the shared model's weights are not finite")
            self._model, self._hash = model, weights_hash(model.weights)
        return self._model if self._hash == shown.model else None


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
        """Return the receipt of a new update."""
        self.store(receipt := secrets.token_hex(8), state)
        return receipt

    def store(self, receipt: str, state: Arrays) -> None:
        """A power cut may cost this state, but never the run."""
        with replacing(self._folder / receipt, durable=False) as scratch:
            write_arrays(scratch, state)
