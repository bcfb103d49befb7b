"""From held-out data to votes, and from votes to a release."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from fedinspect.client.training.voting import weigh
from fedinspect.federation.messages import Vote
from fedinspect.server.training.gate import objection
from fedinspect.shared_models.task import Figure, Scoring
from tests.rig.federation import stand_in
from tests.rig.roundtable import Roundtable

MEAN = SimpleNamespace(
    metric="mean",
    compare=lambda *both: [Figure("mean", *(one.counts["sum"] / one.counts["parts"] for one in both), 0.03)],
)


@pytest.mark.parametrize(
    ("candidate", "current", "vote"),
    [
        ([0.78] * 10, [0.8] * 10, Vote.FOR),
        ([0.7] * 10, [0.8] * 10, Vote.AGAINST),
        ([0.8] * 9 + [0.0], [0.8] * 10, Vote.DOUBT),
        ([0.0], [0.8], Vote.DOUBT),
        ([np.nan] * 10, [0.8] * 10, Vote.AGAINST),
        ([0.9] * 10, [0.2] * 10, Vote.MISFIT),
        ([0.1] * 10, [0.2] * 10, Vote.AGAINST),
        ([], [], Vote.ABSTAIN),
    ],
)
def test_plant_votes_against_a_loss_that_chance_cannot_explain(candidate, current, vote):
    parts = ([Scoring({}, {"sum": score, "parts": 1}) for score in one] for one in (candidate, current))
    assert weigh(MEAN, *parts, published=0.8)[0] == vote


@pytest.mark.parametrize(
    ("votes", "reason"),
    [
        ("for for doubt", None),
        ("for doubt abstain", None),
        ("misfit misfit misfit", None),
        ("for for for for misfit", None),
        ("for for for for doubt doubt", None),
        ("doubt abstain abstain", "seems worse"),
        ("for for for doubt doubt", "seems worse"),
        ("for for for doubt misfit", "seems worse"),
        ("for for for for against", "clearly worse than the current release at e"),
        ("for doubt doubt misfit", "seems worse than the current release at b, c; .* not fit the data of d"),
        ("abstain abstain abstain", "no plant holds out"),
    ],
)
def test_one_clear_loss_or_doubts_at_over_a_third_of_the_plants_hold_a_candidate(votes, reason):
    found = objection(dict(zip("abcde", map(Vote, votes.split()), strict=False)))
    assert re.search(reason, found) if reason else found is None


def test_nothing_but_the_vote_leaves_a_plant_at_the_gate(tmp_path):
    table = Roundtable.of_stand_ins(tmp_path, stand_in(rounds=8), "abc")
    untrained = table.loop().state.model
    table.run()
    table.heard.clear()
    assert table.votes(untrained) == dict.fromkeys("abc", Vote.FOR)
    assert not any(heard.arrays for heard in table.heard)
    assert {key for heard in table.heard for key in heard.reply.model_dump(exclude_defaults=True)} == {
        "status",
        "vote",
    }
