import threading
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedinspect.client.sampling import LabResult, Policy, Sampler, Why, escape_rate, playback
from fedinspect.client.sampling.budget import Budget
from fedinspect.client.sampling.ranking import rank
from fedinspect.shared_models.inspection import Inspection, Verdict


def part(features, score=0.0, **more):
    verdict = Verdict.NOK if score >= 0.7 else Verdict.UNSURE if score >= 0.3 else Verdict.OK
    return Inspection(verdict, score, features=np.asarray(features, np.float32), **more)


def normal(count, width=6, seed=0):
    return np.random.default_rng(seed).normal(size=(count, width))


def reasons(parts, defective, *, warm_up=0, delay=5, **options):
    chosen = playback.smart(
        parts, list(map(bool, defective)), Policy(), warm_up=warm_up, delay=delay, **options
    )
    return [choice.why for choice in chosen]


def warmed(sampler, count=200):
    for row in normal(count, seed=9):
        sampler.decide(part(row, 0.01))
    return sampler


@given(
    st.floats(0, 1),
    st.floats(0.01, 1),
    st.integers(2, 30),
    st.lists(st.integers(1, 60), min_size=1, max_size=4),
)
def test_budget_holds_at_every_moment_and_across_restarts(budget, random_share, reserve, lives):
    policy, past = Policy(budget=budget, random_share=random_share, reserve=reserve), []
    rows = iter(normal(sum(lives)))
    for life in lives:
        sampler = Sampler(policy, proven=True, seed=life)
        sampler.recall(past[-50:])
        for _ in range(life):
            inspection = part(next(rows), 0.9)
            past.append((inspection, sampler.decide(inspection).why))
            assert sum(why is not None for _, why in past) <= budget * len(past) + 1e-9


def test_a_burst_gets_no_more_than_the_reserve():
    sampler = warmed(Sampler(Policy(reserve=5), proven=True, seed=0), 500)
    assert 3 <= sum(bool(sampler.decide(part(row, 0.99)).why) for row in normal(20)) <= 5 + 2


def test_every_part_has_its_stated_chance_though_the_rest_of_the_budget_is_drained():
    draws, chances = np.zeros(100), np.zeros(100)
    for seed in range(2000):
        budget = Budget(Policy(budget=0.2, random_share=0.5), np.random.default_rng(seed))
        for at in range(100):
            drawn, chances[at] = budget.next_part()
            draws[at] += drawn
            if not drawn and budget.free >= 1:
                budget.spend()
    assert chances.tolist() == [0] * 4 + [0.1] * 96
    assert draws / 2000 == pytest.approx(chances, abs=0.03)


def test_escape_rate_is_unbiased_though_the_other_picks_are_not():
    random = np.random.default_rng(0)
    scores = random.uniform(0, 0.29, 8000)
    defective = random.random(8000) < scores
    sampler = Sampler(Policy(budget=0.3, random_share=0.5), proven=True, seed=0)
    choices = [sampler.decide(part(row, score)) for row, score in zip(normal(8000), scores, strict=True)]
    drawn = [(c.chance, bad) for c, bad in zip(choices, defective, strict=True) if c.why == Why.RANDOM]
    estimate = escape_rate(drawn)
    assert estimate.low < defective.mean() < estimate.high < estimate.low + 0.05
    assert defective[[c.why == Why.UNCERTAIN for c in choices]].mean() > estimate.high
    assert escape_rate([(0.1, True), (0.5, False)]).rate == pytest.approx(10 / 12)
    assert escape_rate([]) is None


def test_it_says_why_a_part_goes():
    sampler, rows = warmed(Sampler(Policy(random_share=0.01), proven=True, seed=0)), normal(4) / 2
    parts = [part(rows[0], 0.01), part(rows[1], 0.95), part(rows[2], 0.5), part(rows[3] + 9, 0.01)]
    assert [sampler.decide(one).why for one in parts] == [None, Why.DEFECTIVE, Why.UNCERTAIN, Why.NOVEL]
    assert sampler.decide(Inspection(Verdict.ERROR, None)).why is None


def test_near_duplicates_do_not_fill_the_lab():
    sampler = warmed(Sampler(Policy(random_share=0.01), proven=True, seed=0))
    assert sum(bool(sampler.decide(part(3 + row / 100, 0.95)).why) for row in normal(40)) == 1
    assert sum(bool(sampler.decide(part(3 + row, 0.95)).why) for row in normal(5)) == 5


@pytest.mark.parametrize("proven", [True, False])
def test_smooth_production_uses_less_of_the_budget(proven):
    scores = np.random.default_rng(1).uniform(0, 0.1, 2500)
    sent = reasons(list(map(part, normal(2500), scores)), [False] * 2500, warm_up=300, proven=proven)
    assert 0.01 <= np.mean([why is not None for why in sent]) < 0.05


def test_a_release_without_skill_gives_way_to_periodic_sampling():
    random = np.random.default_rng(2)
    parts = list(map(part, normal(2000), random.random(2000)))
    sent = reasons(parts, random.random(2000) < 0.25, proven=True)[1000:]
    counts = Counter(filter(None, sent))
    assert counts.total() >= 90
    assert counts[Why.PERIODIC] > 0.6 * counts.total()


def test_lab_results_alone_teach_it_where_the_defects_are():
    rows = normal(1200)
    defective = rows[:, 0] * rows[:, 1] > 1.6
    sent = np.array(reasons(list(map(part, rows)), defective, warm_up=300), bool)
    assert defective[300:][sent].sum() > 0.6 * defective[300:].sum()


def test_a_result_counts_at_once_in_any_order_and_can_be_corrected():
    rows = np.vstack([normal(150), normal(12, seed=1) / 3 + (1.5, 1.5, 0, 0, 0, 0)])

    def answer(order, corrected):
        sampler = warmed(Sampler(Policy(random_share=0.01), proven=True, seed=0))
        sampler.learn(LabResult(at, part(rows[at], 0.01), at >= 150) for at in order)
        if corrected:
            sampler.learn(LabResult(at, part(rows[at], 0.01), False) for at in range(150, 162))
        return sampler.decide(part((1.5, 1.5, 0, 0, 0, 0), 0.01)).why

    assert answer(range(162), False) == answer(range(161, -1, -1), False) == Why.DEFECTIVE
    assert answer(range(162), True) is None


def test_a_withdrawn_result_teaches_nothing():
    sampler, rows = Sampler(Policy(), seed=0), normal(200)
    for told, skilled in ((rows[:, 0] > 1, True), ([None] * 200, False)):
        sampler.learn(map(LabResult, range(200), map(part, rows), told))
        assert sampler.skilled == skilled


def test_deciding_and_learning_may_overlap_and_odd_parts_do_no_harm():
    sampler, rows = Sampler(Policy(budget=0.5), seed=0), normal(600)
    odd = [Inspection(Verdict.OK, 0.1), part([np.nan] * 6), part([1, 2]), Inspection(Verdict.ERROR, None)]
    sampler.decide(part(rows[0]))
    results = [LabResult(at, one, at % 5 == 0) for at, one in enumerate([*odd, *map(part, rows[:30])])]
    learner = threading.Thread(target=lambda: [sampler.learn([result]) for result in results])
    learner.start()
    sent = sum(bool(sampler.decide(one).why) for one in [*odd, *map(part, rows)])
    learner.join()
    assert 30 <= sent <= 302


def test_a_pile_is_ranked_for_all_three_reasons_without_copies():
    rows = normal(30)
    pile = [
        *(part(row, 0.01) for row in rows[:27]),
        part(rows[27], 0.5),
        part(rows[28], 0.9),
        part(rows[29] + 9),
    ]
    pile += [pile[27], Inspection(Verdict.ERROR, None)]
    ranked = list(rank(pile, labelled=pile[:2]))
    assert ranked[:3] == [(27, Why.UNCERTAIN), (28, Why.DEFECTIVE), (29, Why.NOVEL)]
    assert sorted(at for at, _ in ranked) == list(range(2, 30))
