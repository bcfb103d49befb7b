"""The arithmetic of masks, at its limits."""

import numpy as np
import pytest

from fedinspect.federation import fixed_point, masks
from fedinspect.federation.masks import AgreementKey
from fedinspect.federation.ring import MAX_PLANTS, Ring

SUM = "0" * 64


@pytest.mark.parametrize("least_bits", [4, 32])
def test_nothing_overflows_when_the_most_plants_all_send_their_extremes(least_bits):
    ring, limit = Ring.for_plants(MAX_PLANTS, least_bits=least_bits), fixed_point.limit(MAX_PLANTS)
    extremes = np.array([ring.levels, -ring.levels], ring.dtype), np.array([limit, -limit, 1])
    totals = [np.zeros_like(vector) for vector in extremes]
    own = [masks.self_mask(masks.new_secret(), SUM) for _ in range(MAX_PLANTS)]
    for mask in own:
        sent = [vector.copy() for vector in extremes]
        masks.apply_masks(sent, [mask])
        for total, vector in zip(totals, sent, strict=True):
            total += vector
    masks.apply_masks(totals, [-mask for mask in own])
    assert [total.tolist() for total in totals] == [
        [MAX_PLANTS * n for n in one.tolist()] for one in extremes
    ]


def test_pairwise_masks_alone_hide_an_update_and_cancel_only_within_one_sum():
    """The coordinator learns each survivor's self mask, so these are all that protects it."""
    keys = {name: AgreementKey(masks.new_secret()) for name in "abc"}

    def masked_zeros(name, sum_id=SUM):
        peers, vector = (
            {peer: key.public for peer, key in keys.items() if peer != name},
            np.zeros(400_000, np.int8),
        )
        masks.apply_masks([vector], masks.pairwise_masks(name, keys[name], peers, sum_id))
        return vector

    a, b, c = map(masked_zeros, "abc")
    assert not (a + b + c).any()
    for hidden in (a, a + b, a + b + masked_zeros("c", "1" * 64), a[:200_000] - a[1 << 17 :][:200_000]):
        assert np.bincount(hidden.view(np.uint8), minlength=256) / len(hidden) == pytest.approx(
            1 / 256, rel=0.3
        )


def test_secret_comes_back_from_the_threshold_of_shares_and_not_from_fewer():
    secret = masks.new_secret()
    shares = list(enumerate(masks.split(secret, 4, 6)))
    assert masks.combine(dict(shares[2:])) == masks.combine(dict(shares[:4])) == secret
    assert masks.combine(dict(shares[:3])) != secret


def test_sealed_shares_open_only_on_their_own_route():
    sealed = masks.seal(b"shares", b"shared", SUM, "a", "b")
    assert masks.unseal(sealed, b"shared", SUM, "a", "b") == b"shares"
    for route in ((SUM, "b", "a"), ("1" * 64, "a", "b")):
        with pytest.raises(ValueError, match="not from that plant"):
            masks.unseal(sealed, b"shared", *route)
