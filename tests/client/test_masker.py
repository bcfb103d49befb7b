"""What a plant refuses in secure aggregation, whatever the coordinator asks."""

import numpy as np
import pytest

from fedinspect.client import peers
from fedinspect.client.home import PlantHome
from fedinspect.client.training.masker import Masker
from fedinspect.client.training.records import Records
from fedinspect.errors import UserError
from fedinspect.federation import masks
from fedinspect.federation.downlink import weights_hash
from fedinspect.federation.messages import (
    Failure,
    Instruction,
    KeyRequest,
    Parcel,
    Reply,
    ShareRequest,
    SurvivorList,
    UnmaskRequest,
    full_copy,
)
from fedinspect.federation.roster import Roster
from fedinspect.federation.signing import PlantKey, fingerprint
from fedinspect.shared_models.task import SharedModel
from tests.rig.federation import stand_in
from tests.rig.roundtable import USECASE_HASH, Roundtable
from tests.rig.stand_in import PLANT_FILE

ERRAND = {"usecase": "toy", "usecase_hash": USECASE_HASH, "run": 1}
MODEL = SharedModel(np.zeros(1000, np.float32), {})


class ByHand:
    """A coordinator that sends whatever a test tells it to."""

    def __init__(self, folder, names="abcde", **options):
        self.table = Roundtable.of_stand_ins(folder, stand_in(), names, stored=True, **options)
        self.claims = {}

    def ask(self, plant, request, arrays=None):
        answer = self.table.participants[plant].answer(Parcel.of(request, arrays))
        self.arrays = answer.arrays()
        reply = Reply.model_validate_json(answer.header)
        assert reply.status == "done" or not self.arrays
        if reply.claim:
            self.claims[plant] = reply.claim
        return reply

    def keys(self, names):
        return [self.ask(name, KeyRequest(**ERRAND)).offer for name in names]

    def share(self, plant, offers):
        return self.ask(plant, ShareRequest(**ERRAND, offers=offers)).failure

    def prepare(self, names):
        offers, self.sealed = self.keys(names), []
        self.roster = Roster(offers)
        for name in names:
            assert not self.share(name, offers)
            self.sealed.append(self.arrays["sealed"])

    def step(self, plant, model=MODEL, **changes):
        fields = {
            "token": "0" * 16,
            "seed": 0,
            "position": 0,
            "counted": [],
            "model": weights_hash(model.weights),
        }
        masking = {"plants": len(self.roster.names), "roster": self.roster.digest}
        instruction = Instruction(**ERRAND, **fields | masking | changes)
        self.sum_id = instruction.sum_id(model)
        return self.ask(plant, instruction, full_copy(model)).failure

    def masked(self, names, **changes):
        self.prepare(names)
        assert not any(self.step(name, **changes) for name in names)
        return self

    def sign(self, plant, survivors):
        return self.ask(plant, SurvivorList(**ERRAND, sum_id=self.sum_id, survivors=list(survivors)))

    def signatures(self, signers, survivors):
        return {name: self.sign(name, survivors).signature for name in signers}

    def unmask(self, plant, survivors, signatures=None):
        request = UnmaskRequest(
            **ERRAND,
            sum_id=self.sum_id,
            survivors=list(survivors),
            signatures=signatures or {},
            claims=self.claims,
            offers=[],
        )
        sealed = np.stack([rows[self.roster.places[plant]] for rows in self.sealed])
        return self.ask(plant, request, {"sealed": sealed}).failure


@pytest.fixture
def hand(tmp_path):
    return ByHand(tmp_path)


def impostor(name):
    return Masker(name, PlantKey(), 3, Records()).offer(USECASE_HASH)


@pytest.mark.parametrize("field", ["mask", "channel", "identity", "commitment", "minimum"])
def test_round_key_that_its_plant_did_not_sign_is_refused(hand, field):
    a, b, c = hand.keys("abc")
    forged = c.model_copy(update={field: 2 if field == "minimum" else getattr(impostor("c"), field)})
    assert hand.share("a", [a, b, forged]) == Failure.REFUSED


def test_other_identity_under_a_pinned_name_is_refused_until_the_plant_approves_it(hand):
    hand.prepare("abc")
    home, forged = hand.table.home("a"), impostor("c")
    assert hand.share("a", [*hand.keys("ab"), forged]) == Failure.PEER
    shown = peers.peers(home)
    assert [peer.state for peer in shown] == ["pinned at first use", "key changed"]
    assert (shown[1].fingerprint, shown[1].refused) == tuple(
        map(fingerprint, (hand.table.keys["c"].public, forged.identity))
    )

    peers.trust(home, "c", shown[1].refused.upper().replace(":", " "))
    assert not hand.share("a", [*hand.keys("ab"), forged])
    assert hand.share("a", hand.keys("abc")) == Failure.PEER


def test_plant_that_insists_trains_only_with_approved_peers(hand):
    hand.prepare("abc")
    peers.insist_on_approval(home := hand.table.home("a"))
    for name in "bcd":
        assert hand.share("a", hand.keys("abcd")) == Failure.PEER
        peers.trust(home, name, fingerprint(hand.table.keys[name].public))
    assert not hand.share("a", hand.keys("abcd"))
    assert hand.share("a", [*hand.keys("abcd"), impostor("invented")]) == Failure.PEER
    with pytest.raises(UserError, match="five groups"):
        peers.trust(home, "b", "a3b3")


def test_one_plant_cannot_stand_in_the_roster_twice(hand):
    twin = Masker("c", hand.table.keys["b"], 3, Records()).offer(USECASE_HASH)
    assert hand.share("a", [*hand.keys("ab"), twin]) == Failure.REFUSED
    assert hand.share("a", hand.keys("abb")) == Failure.REFUSED


def test_two_plants_make_a_sum_only_if_each_consents(tmp_path):
    hand = ByHand(tmp_path, minimums={"a": 2, "b": 2})
    assert hand.share("a", hand.keys("a")) == Failure.TOO_FEW
    assert hand.share("a", hand.keys("ac")) == hand.share("c", hand.keys("ac")) == Failure.TOO_FEW
    assert not hand.masked("ab").unmask("a", "ab")


@pytest.mark.parametrize(("names", "survivors"), [("abc", "ab"), ("abcde", "abc"), ("abcde", "a")])
def test_shrunken_set_of_plants_is_refused(hand, names, survivors):
    hand.masked(names)
    assert hand.sign("a", survivors).failure == hand.unmask("a", survivors) == Failure.TOO_FEW


def test_peers_hold_to_a_plants_own_minimum(tmp_path):
    hand = ByHand(tmp_path, "abcdef", minimums={"a": 6}).masked("abcdef")
    assert {hand.sign(name, "abcde").failure for name in "abcde"} == {Failure.TOO_FEW}


@pytest.mark.parametrize("story", ["true", "forged", "withheld", "of an earlier sum", "of a dropped plant"])
def test_plant_that_adds_nothing_does_not_count_whatever_the_coordinator_says(tmp_path, story):
    hand = ByHand(tmp_path, "abcd")
    earlier = dict(hand.masked("abcd").claims)
    (tmp_path / "c" / PLANT_FILE).write_text('{"weight": 0}')
    hand.masked("abcd" if story == "of a dropped plant" else "abc")
    if story == "forged":
        hand.claims["c"] = hand.claims["c"].model_copy(update={"adds": True})
    elif story == "withheld":
        del hand.claims["c"]
    elif story == "of an earlier sum":
        hand.claims["c"] = earlier["c"]
    signatures = hand.signatures("abc", "abc")
    assert {hand.unmask(name, "abc", signatures) for name in "abc"} == {Failure.TOO_FEW}


def test_round_is_not_unmasked_again_with_one_plant_held_back(hand):
    assert not hand.masked("abcd").unmask("a", "abcd")
    hand.prepare("abcd")
    assert hand.step("a", held_back=["d"]) == Failure.SUMMED


def test_plant_is_dropped_only_if_enough_others_have_signed_that(hand):
    hand.masked("abcde")
    signatures = hand.signatures("abcd", "abcd")
    assert hand.unmask("a", "abcd") == Failure.REFUSED
    assert hand.unmask("b", "abcd", signatures | {"d": signatures["c"]}) == Failure.REFUSED
    assert not hand.unmask("c", "abcd", signatures)


def test_no_plant_gives_out_both_shares_of_a_peer(hand):
    hand.masked("abcde")
    signatures, key_shares = hand.signatures("abcd", "abcd"), {}
    for place, name in enumerate("abcd"):
        assert hand.unmask(name, "abcde") == hand.sign(name, "abcde").failure == Failure.REFUSED
        assert not hand.unmask(name, "abcd", signatures)
        key_shares[place] = hand.arrays["shares"][4].tobytes()
        assert hand.unmask(name, "abcde") == Failure.OUT_OF_TURN
    assert masks.AgreementKey(masks.combine(key_shares)).public == hand.roster.offers["e"].mask
    # Told that it was counted, the dropped plant gives one share of its self mask, of the four needed.
    assert not hand.unmask("e", "abcde")
    assert "secret" not in hand.arrays


def test_replayed_round_is_refused_and_a_new_try_has_other_masks(hand):
    first = hand.masked("abc").arrays["delta"]
    assert hand.step("c") == Failure.OUT_OF_TURN
    assert hand.share("c", list(hand.roster.offers.values())) == Failure.OUT_OF_TURN
    assert (hand.masked("abc").arrays["delta"] == first).mean() < 0.03


@pytest.mark.parametrize("changes", [{}, {"token": "1" * 16}, {"seed": 1}])
def test_round_that_was_unmasked_is_refused_for_other_plants_after_a_restart(hand, changes):
    assert not hand.masked("abcd").unmask("a", "abcd")
    hand.table.restart("a")
    hand.prepare("abc")
    assert hand.step("a", **changes) == Failure.SUMMED
    assert hand.masked("abcd", **changes).sign("a", "abc").failure == Failure.SUMMED


def test_restored_plant_has_no_old_secrets_and_its_peers_remember_for_it(hand, tmp_path):
    hand.masked("abcd")
    hand.table.home("a").backup(tmp_path / "a.tgz")
    assert not any(hand.unmask(name, "abcd") for name in "abcd")
    (tmp_path / "a/plant").rename(tmp_path / "lost")
    PlantHome.restore(tmp_path / "a.tgz", tmp_path / "a")
    hand.table.restart("a")
    assert hand.unmask("a", "abc") == hand.step("a") == Failure.OUT_OF_TURN
    hand.prepare("abc")
    assert hand.step("b") == hand.step("c") == Failure.SUMMED
    assert not hand.step("a")
    assert hand.sign("a", "a").failure == Failure.TOO_FEW


@pytest.mark.parametrize("changes", [{"roster": None}, {"plants": 1}])
def test_update_is_not_sent_without_masks_or_on_another_scale(hand, changes):
    hand.prepare("abc")
    assert hand.step("a", **changes) == Failure.REFUSED


def test_plants_that_were_shown_different_models_unmask_no_common_sum(hand):
    hand.prepare("abc")
    assert not hand.step("a", SharedModel(MODEL.weights, {"hint": np.ones(1)}))
    assert not hand.step("b")
    assert hand.unmask("a", "abc") == Failure.OUT_OF_TURN


def test_plant_does_not_train_on_a_broken_shared_model(hand):
    hand.prepare("abc")
    assert hand.step("a", SharedModel(np.full(1000, np.nan, np.float32), {})) == Failure.MODEL
