"""What masking costs one plant in a round, at the default detector's size, by the number of plants."""

import argparse
import time

import numpy as np

from benchmarks.many_plants import DETECTOR_WEIGHTS
from benchmarks.report import report
from fedinspect.client.training.masker import Masker
from fedinspect.client.training.records import Records
from fedinspect.federation.messages import Instruction, Parcel, ShareRequest
from fedinspect.federation.ring import Ring
from fedinspect.federation.roster import Roster
from fedinspect.federation.signing import PlantKey
from fedinspect.shared_models.task import SharedModel

HASH = "0" * 64
ERRAND = {"usecase": "cost", "usecase_hash": HASH, "run": 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, nargs="+", default=[3, 50, 200, 1000])
    for plants in parser.parse_args().plants:
        maskers = [Masker(f"plant-{number}", PlantKey(), 3, Records()) for number in range(plants)]
        request, own = ShareRequest(**ERRAND, offers=[masker.offer(HASH) for masker in maskers]), maskers[0]
        step = {"model": HASH, "token": "0" * 16, "seed": 0, "position": 0, "counted": []}
        instruction = Instruction(**ERRAND, **step, plants=plants, roster=Roster(request.offers).digest)
        ring = Ring.for_plants(plants)
        update = {"statistics": np.ones(2, np.int64), "delta": np.ones(DETECTOR_WEIGHTS, ring.dtype)}

        started = time.process_time()
        sealed = own.answer(request, {})
        shared = time.process_time()
        own.admit(instruction, SharedModel(np.empty(0, np.float32), {}), [])
        own.mask(update)
        report(
            plants=plants,
            seconds_to_share=round(shared - started, 3),
            seconds_to_mask=round(time.process_time() - shared, 3),
            kilobytes_of_keys_and_shares=round((len(Parcel.of(request)) + 2 * len(sealed)) / 1e3),
            bits_a_weight=ring.bits,
        )


if __name__ == "__main__":
    main()
