"""The sampler's three reasons, applied to a pile of parts and not to a stream."""

from collections.abc import Iterator, Sequence

import numpy as np

from fedinspect.client.sampling.familiarity import is_duplicate
from fedinspect.client.sampling.forest import Floats, Matrix
from fedinspect.client.sampling.risk import RiskModel, describe
from fedinspect.client.sampling.sampler import Why
from fedinspect.shared_models.inspection import Inspection, Verdict

_AT_ONCE = 256


def _apart(parts: Matrix, others: Matrix) -> Floats:
    """Return each part's squared distance to the nearest of the others."""
    parts, others = parts - (centre := others.mean(axis=0)), others - centre
    nearest = np.full(len(parts), np.inf)
    for some in np.split(others, range(_AT_ONCE, len(others), _AT_ONCE)):
        nearest = np.minimum(nearest, (np.einsum("ij,ij->i", some, some) - 2 * (parts @ some.T)).min(axis=1))
    return np.asarray(nearest + np.einsum("ij,ij->i", parts, parts))


def rank(pile: Sequence[Inspection], labelled: Sequence[Inspection] = ()) -> Iterator[tuple[int, Why]]:
    """Yield places in the pile, best to label first: in turn an uncertain, a defective and a new part.

    Near-duplicates of a labelled or an earlier part are passed over, and so are parts that were not judged.
    """
    judged = {at: part for at, part in enumerate(map(describe, pile)) if part is not None}
    if not judged:
        return
    places, parts = list(judged), np.array(list(judged.values()))
    known = [part for part in map(describe, labelled) if part is not None]
    taken, count = np.vstack([*known, parts]), len(known)
    features, spread = parts[:, :-2], parts[:, :-2].std(axis=0)
    risks = RiskModel(skilled=True).risks(parts)
    rejected = np.array([pile[at].verdict == Verdict.NOK for at in places])
    # Uncertain are the riskiest parts that were not rejected, and then the least risky that were.
    merits = {
        Why.UNCERTAIN: np.where(rejected, -risks, risks),
        Why.DEFECTIVE: np.where(rejected, risks, -np.inf),
        Why.NOVEL: _apart(features, taken[:count, :-2] if known else features.mean(axis=0)[None]),
    }

    while any(merit.max() > -np.inf for merit in merits.values()):
        for why, merit in merits.items():
            while merit[best := int(merit.argmax())] > -np.inf:
                for each in merits.values():
                    each[best] = -np.inf
                if not is_duplicate(parts[best], taken[:count], spread):
                    taken[count], count = parts[best], count + 1
                    np.minimum(
                        merits[Why.NOVEL], _apart(features, features[best, None]), out=merits[Why.NOVEL]
                    )
                    yield places[best], why
                    break
