import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedinspect.federation import fixed_point
from fedinspect.federation.downlink import apply_change, encode_change
from fedinspect.federation.flower.objects import CHUNK_BYTES, chunks_of, parcel_under, root_over
from fedinspect.federation.messages import Parcel
from fedinspect.federation.ring import MAX_PLANTS, Ring
from fedinspect.federation.uplink import Scale
from fedinspect.shared_models.task import Reach

seeds = st.integers(0, 2**32 - 1)


def test_no_sum_can_wrap_its_ring():
    rings = {plants: Ring.for_plants(plants) for plants in range(1, MAX_PLANTS + 1)}
    assert all(2 <= ring.levels <= (2 ** (ring.bits - 1) - 1) / plants for plants, ring in rings.items())
    assert (rings[3].bits, rings[4].bits, rings[MAX_PLANTS].bits) == (4, 8, 16)


@given(st.sampled_from([4, 8, 16, 32]), st.integers(1, 99), seeds)
def test_packing_loses_nothing(bits, count, seed):
    ring = Ring(bits, 2 ** (bits - 1) - 1)
    values = np.random.default_rng(seed).integers(-ring.levels - 1, ring.levels, count, endpoint=True)
    packed = ring.pack(values)
    assert len(packed) == ring.packed_size(count)
    np.testing.assert_array_equal(ring.unpack(packed, count), values)


@given(st.integers(1, 70), st.booleans(), seeds)
def test_rounding_errors_do_not_add_up_over_rounds(plants, quantise, seed):
    random = np.random.default_rng(seed)
    scale = Scale.public(Reach([30, 21], [0.01, 0.001]), plants, quantise=quantise)
    reach = np.repeat(scale.reach.distances, scale.reach.sizes)
    deltas = (random.uniform(-0.7, 0.7, (40, 51)) * reach).astype(np.float32)
    carry, sent = None, 0
    for delta in deltas:
        integers, carry = scale.quantise(delta, 0.5, carry)
        sent += scale.mean(integers, 0.5)
    assert (np.abs(sent - deltas.sum(axis=0)) <= reach * (scale.level + 1e-4)).all()


def test_clipped_backlog_does_not_keep_pushing():
    scale, carry = Scale.public(Reach([1], [1.0]), 3, quantise=True), None
    for _ in range(50):
        _, carry = scale.quantise(np.array([3], np.float32), 1, carry)
    assert scale.quantise(np.array([-1], np.float32), 1, carry)[0] < 0


@given(st.integers(1, 3000), seeds)
def test_broadcast_follows_the_true_model_and_leaves_frozen_weights(count, seed):
    changes = np.random.default_rng(seed).normal(0, 0.01, (20, count)).astype(np.float32)
    weights, carry = np.ones(count + 1500, np.float32), np.empty(0, np.float32)
    for change in changes:
        broadcast, carry = encode_change(change, carry, quantise=True)
        weights = apply_change(weights, broadcast)
    np.testing.assert_allclose(weights[:count] + carry, 1 + changes.sum(axis=0), atol=1e-5)
    assert np.abs(carry).max() < 0.005
    assert (weights[count:] == 1).all()


@given(st.lists(st.floats(-1e8, 1e8), min_size=6, max_size=6))
def test_statistics_survive_fixed_point(values):
    shapes, array = {"a": (2, 2), "b": (2,)}, np.array(values)
    back = fixed_point.from_fixed(
        fixed_point.to_fixed({"b": array[4:], "a": array[:4]}, shapes, MAX_PLANTS), shapes
    )
    np.testing.assert_allclose(np.concatenate([back["a"].ravel(), back["b"]]), array, atol=1e-7, rtol=0)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_statistic_that_would_spoil_the_sum_is_refused(value):
    with pytest.raises(FloatingPointError):
        fixed_point.to_fixed({"a": np.array([value])}, {"a": (1,)}, 3)


@pytest.mark.parametrize("size", [0, CHUNK_BYTES - 3, 3 * CHUNK_BYTES])
def test_parcel_survives_chunking_even_when_chunks_repeat(size):
    parcel = Parcel("{}", b"\n" * size)
    chunks = chunks_of(parcel)
    assert parcel_under(root_over(chunks)[0], chunks.get) == parcel
