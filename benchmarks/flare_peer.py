"""NVIDIA FLARE's side of `round_overhead`, run by a Python that has `nvflare` installed.

POC mode with mTLS and its FedAvg controller, tuned: polling at 0.05 s, and a plain executor in
place of the Client API. Takes megabytes, rounds and a file for the times at which rounds end.
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from nvflare.apis.dxo import DXO, DataKind, from_shareable
from nvflare.apis.executor import Executor
from nvflare.app_common.abstract.fl_model import FLModel, ParamsType
from nvflare.app_common.workflows.fedavg import FedAvg
from nvflare.job_config.api import FedJob
from nvflare.recipe.poc_env import PocEnv

TENSORS = 500
POLL_SECONDS = 0.05


class Nudge(Executor):
    def execute(self, task_name: str, shareable: Any, fl_ctx: Any, abort_signal: Any) -> Any:
        weights = {name: tensor + np.float32(0.01) for name, tensor in from_shareable(shareable).data.items()}
        return DXO(DataKind.WEIGHTS, weights, {"NUM_STEPS_CURRENT_ROUND": 1}).to_shareable()


class TimedFedAvg(FedAvg):
    def __init__(self, megabytes: int, rounds: int, times_file: str) -> None:
        super().__init__(num_clients=3, num_rounds=rounds, persistor_id="", task_check_period=POLL_SECONDS)
        self.megabytes, self.rounds, self.times_file = megabytes, rounds, times_file

    def load_model(self) -> FLModel:
        weights = np.random.default_rng(0).random((TENSORS, self.megabytes * 250_000 // TENSORS), np.float32)
        return FLModel(ParamsType.FULL, {str(index): row.copy() for index, row in enumerate(weights)})

    def save_model(self, model: FLModel) -> None:
        """Only notes the time: unlike ours, these rounds write no checkpoint."""
        with Path(self.times_file).open("a") as times:
            print(time.monotonic(), file=times)


def main() -> None:
    import flare_peer  # FLARE ships a class by its module's name, which must not be __main__

    megabytes, rounds, times_file = sys.argv[1:]
    job = FedJob("overhead", min_clients=3)
    job.to_server(flare_peer.TimedFedAvg(int(megabytes), int(rounds), times_file))
    job.to_server({"server": {"task_request_interval": POLL_SECONDS}})
    job.to_clients(flare_peer.Nudge(), tasks=["train"])
    environment = PocEnv(num_clients=3)
    try:
        environment.get_job_result(environment.deploy(job), timeout=600)
    finally:
        environment.stop(clean_up=True)


if __name__ == "__main__":
    main()
