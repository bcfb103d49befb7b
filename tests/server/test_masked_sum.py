"""Secure aggregation from end to end, with plants that drop out and coordinators that crash."""

import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fedinspect.client.training.masker import Masker
from fedinspect.errors import UserError
from fedinspect.federation.messages import Failure, Parcel, Reply
from fedinspect.server.training import masked_sum
from fedinspect.server.training.aggregation import Question, Total
from fedinspect.server.training.checkpoint import Checkpoint
from fedinspect.server.training.exchange import Broadcast
from fedinspect.shared_models.task import WEIGHT, Ask, Contribution, Phase, Reach, Step
from tests.rig.federation import stand_in
from tests.rig.roundtable import SILENCE, Roundtable

STAGES = ("keys", "shares", "step", "survivors", "unmask")


class Noise(Phase):
    """Fills the whole range of the ring, and nearly that of the statistics."""

    def __init__(self, size, statistics):
        self.size, self.statistics = size, statistics

    def ask(self, step, facts):
        return Ask({WEIGHT: (1,), "wide": (self.statistics,)}, Reach([self.size], [1.0]))

    def contribute(self, step, model, local):
        random = np.random.default_rng([*local.seed, step.round])
        statistics = {WEIGHT: np.ones(1), "wide": random.uniform(-1, 1, self.statistics) * 2.0**34}
        return Contribution(statistics, random.uniform(-2, 2, self.size).astype(np.float32))

    def absorb(self, step, facts, sums):
        raise NotImplementedError


def falling_silent(stages):
    """From its stage on, a plant's answers are lost. It may still do the work, as a late one does."""
    silent = set()

    def wire(plant, parcel, answer):
        reply = answer(parcel)
        if plant in silent or stages.get(plant) == parcel.request().kind:
            silent.add(plant)
            return SILENCE
        return reply

    return wire


def one_sum(table, aggregator, position):
    loop, step = table.loop(), Step("train", position)
    progress = loop.state.progress.model_copy(update={"position": position})
    ask = table.task.phases["train"].ask(step, {})
    question = Question(progress, Broadcast.of(loop.state.model), ask, table.task.usecase.training.quantise)
    return aggregator(loop.exchange(table.grid, step, table.plants()), question)


@settings(max_examples=120)
@given(
    stages=st.lists(st.sampled_from([None] * 12 + [*STAGES]), min_size=3, max_size=10),
    size=st.integers(1, 300),
    statistics=st.integers(1, 40),
    quantise=st.booleans(),
    folded=st.booleans(),
    most_unsigned=st.sampled_from([0, 32]),
)
@example([None] * 3, 300_001, 40_001, True, True, 32)
@example([None, None, "unmask"], 7, 1, True, False, 32)
@example([None] * 6 + ["step", "survivors", "unmask"], 300_001, 40_001, False, True, 32)
def test_unmasked_sum_is_the_plain_one_bit_for_bit_whoever_drops_out_and_when(
    stages, size, statistics, quantise, folded, most_unsigned
):
    names, plain, mask = "abcdefghij"[: len(stages)], {}, Masker.mask

    def keep_plain(masker, update):
        plain[masker._name] = {name: integers.astype(object) for name, integers in update.items()}
        return mask(masker, update)

    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(Masker, "mask", keep_plain),
        mock.patch.object(masked_sum, "MOST_UNSIGNED", most_unsigned),
        mock.patch.object(Total, "aggregate", autospec=True, side_effect=Total.aggregate) as summed,
    ):
        table = Roundtable.of_stand_ins(Path(folder), stand_in(size=size, quantise=quantise), names)
        table.task.phases["train"], aggregator = Noise(size, statistics), masked_sum.MaskedSum()
        if folded:
            one_sum(table, aggregator, 0)
        table.wire = falling_silent(dict(zip(names, stages, strict=True)))
        counted = one_sum(table, aggregator, 1).receipts

    staying = stages.count(None)
    if staying >= max(3, 2 * len(names) / 3):
        assert len(counted) >= staying
    if counted:
        total = summed.call_args.args[0]
        assert len(counted) >= 3
        assert total._deltas.tolist() == sum(plain[name]["delta"] for name in counted).tolist()
        assert total._statistics[:-1].tolist() == sum(plain[name]["statistics"] for name in counted).tolist()


@pytest.mark.parametrize(("names", "lost"), [("abc", "c"), ("abcde", "de"), ("abcdefghi", "fghi")])
@pytest.mark.parametrize("stage", ["step", "survivors"])
def test_below_the_threshold_the_round_is_abandoned_and_no_share_leaves(
    tmp_path, monkeypatch, names, lost, stage
):
    monkeypatch.setattr(masked_sum, "MOST_UNSIGNED", 0)
    lost += "b" * (names == "abc" and stage == "survivors")
    # The quorum only keeps those who are left from starting again.
    table = Roundtable.of_stand_ins(tmp_path, stand_in(), names, quorum=len(names) - len(lost) + 1)
    table.wire = falling_silent(dict.fromkeys(lost, stage))
    assert not one_sum(table, masked_sum.MaskedSum(), 0).receipts
    assert not [heard for heard in table.heard if {"shares", "secret"} & heard.arrays.keys()]


def test_plants_that_are_left_start_again_with_new_masks(tmp_path):
    table = Roundtable.of_stand_ins(tmp_path, stand_in(), "abcde")
    table.wire = falling_silent({"d": "step", "e": "step"})
    assert list(one_sum(table, masked_sum.MaskedSum(), 0).receipts) == ["a", "b", "c"]
    sent = [heard for heard in table.heard if heard.plant == "a" and "delta" in heard.arrays]
    assert [heard.request.plants for heard in sent] == [5, 3]
    assert {heard.request.sum_id for heard in table.heard if "shares" in heard.arrays} == {
        sent[1].request.sum_id(table.loop().state.model)
    }


@pytest.mark.parametrize("quantise", [True, False])
@pytest.mark.parametrize("names", ["abc", "abcdefg"])
def test_masked_run_gives_the_model_of_an_unmasked_one(tmp_path, names, quantise):
    masked, plain = (
        Roundtable.of_stand_ins(
            tmp_path / str(masking), stand_in(masking=masking, quantise=quantise), names
        ).run()
        for masking in (True, False)
    )
    assert masked.model.weights.tobytes() == plain.model.weights.tobytes()
    assert masked.progress.metrics == plain.progress.metrics


def test_keys_and_shares_ride_on_the_step_before(tmp_path):
    table = Roundtable.of_stand_ins(tmp_path, stand_in(rounds=3), "abc")
    table.run()
    asked = [one.request.kind for one in table.heard if one.plant == "a" and one.reply.status == "done"]
    assert asked == ["keys", "shares", *["step", "unmask"] * 4]
    offers = [one.reply.offer for one in table.heard if one.reply.offer]
    assert len({key for offer in offers for key in (offer.mask, offer.channel, offer.commitment)}) == 45


def test_plant_that_restarts_between_steps_misses_one_and_joins_the_next(tmp_path):
    table = Roundtable.of_stand_ins(tmp_path, stand_in(), "abcd")

    def wire(plant, parcel, answer):
        reply = answer(parcel)
        if (plant, parcel.request().kind, len(table.done)) == ("d", "unmask", 0):
            table.restart("d")
        return reply

    table.wire = wire
    table.run()
    assert [plants for _, plants, _ in table.done] == ["abcd", "abc", "abcd", "abcd", "abcd"]
    assert table.done[1][2] == {"d": Failure.OUT_OF_TURN}


@pytest.mark.parametrize("array", ["statistics", "delta", "shares"])
def test_sum_that_a_broken_plant_spoils_never_reaches_the_model(tmp_path, array):
    table = Roundtable.of_stand_ins(tmp_path, stand_in(), "abc")

    def wire(plant, parcel, answer):
        reply = answer(parcel)
        if plant != "a" or array not in (arrays := reply.arrays()):
            return reply
        return Parcel.of(
            Reply.model_validate_json(reply.header), arrays | {array: arrays[array][::-1].copy()}
        )

    table.wire = wire
    with pytest.raises(UserError, match="the sum that holds it was refused"):
        table.run()
    assert not table.done


def crash_after_unmasking(table, position):
    save = Checkpoint.save

    def crash(self, file):
        if self.progress.position == position + 1:
            raise KeyboardInterrupt
        save(self, file)

    with mock.patch.object(Checkpoint, "save", crash), pytest.raises(KeyboardInterrupt):
        table.run()
    table.restart(*table.present)


def sets_unmasked(table):
    """Return, for each round and seed, the sets of plants for which any share was given out."""
    asked, sets = {}, {}
    for heard in table.heard:
        if heard.request.kind == "step":
            asked[heard.plant] = heard.request.seed, heard.request.position
        elif "shares" in heard.arrays:
            sets.setdefault(asked[heard.plant], set()).add("".join(heard.request.survivors))
    return sets


def test_lost_sum_is_repeated_for_the_same_plants(tmp_path):
    table = Roundtable.of_stand_ins(tmp_path / "hit", stand_in(), "abcd", stored=True)
    crash_after_unmasking(table, 2)
    undisturbed = Roundtable.of_stand_ins(tmp_path / "clean", stand_in(), "abcd").run()
    assert table.run().model.weights.tobytes() == undisturbed.model.weights.tobytes()


@pytest.mark.parametrize(("before", "after"), [("abcd", "abc"), ("abc", "abcd")])
def test_lost_round_is_passed_over_when_the_plants_have_changed(tmp_path, before, after):
    table = Roundtable.of_stand_ins(tmp_path, stand_in(), "abcd", stored=True)
    table.present = list(before)
    crash_after_unmasking(table, 2)
    table.present = list(after)
    assert (table.run().progress.rounds, table.skipped) == (3, [Step("train", 2)])
    assert all(len(sets) == 1 for sets in sets_unmasked(table).values())


def test_lost_step_that_the_run_needs_is_repeated_only_with_the_same_plants(tmp_path):
    table = Roundtable.of_stand_ins(tmp_path, stand_in(rounds=1), "abcde", stored=True)
    table.present = list("abcd")
    crash_after_unmasking(table, 1)
    table.present = list("abc")
    with pytest.raises(UserError, match="Only a, b, c, d may repeat"):
        table.run()
    table.present = list("abcde")
    assert table.run().progress.finished
    assert sets_unmasked(table)[0, 1] == {"abcd"}


@pytest.mark.parametrize("how", ["from a backup", "as a new run"])
def test_rounds_that_were_summed_are_not_summed_again_without_one_plant(tmp_path, how):
    table = Roundtable.of_stand_ins(tmp_path, stand_in(rounds=6), "abcd", stored=True)
    backup = table.loop().state
    table.run()
    table.present = list("abc")
    again = table.run(backup if how == "from a backup" else Checkpoint.at_start(0, *table.task.start(0)))
    assert (again.progress.rounds, again.progress.seed != 0) == (5, True)
    assert all(len(sets) == 1 for sets in sets_unmasked(table).values())
