"""Before a candidate replaces a release, each plant scores both on the data that it holds out, and votes.

No scores are added up here. The current release would be scored again in each run, and the difference
between a run with a plant and one without would be that plant's own scores.
"""

from collections.abc import Mapping

from fedinspect.federation.flower.envelopes import ParcelGrid
from fedinspect.federation.messages import Ballot, Vote
from fedinspect.server.presence import some_of
from fedinspect.server.training.exchange import MALFORMED, Broadcast
from fedinspect.server.training.rounds import RoundLoop
from fedinspect.shared_models.task import SharedModel

_MEANINGS = {
    Vote.AGAINST: "it is clearly worse than the current release at {}",
    Vote.DOUBT: "it seems worse than the current release at {}",
    Vote.MISFIT: "the current release does not fit the data of {}",
}


def collect_votes(
    loop: RoundLoop, grid: ParcelGrid, current: SharedModel, published: float | None
) -> tuple[dict[str, Vote], Mapping[str, str]]:
    """Return the votes of a quorum or more, and why other plants gave none."""
    step = loop.task.plan()[-1]
    candidate, released = Broadcast.of(loop.state.model), Broadcast.of(current)
    while True:
        exchange, votes = loop.exchange(grid, step, loop.oversight.plants()), {}
        for _ in exchange.show(Ballot(**exchange.errand, model=candidate.hash), candidate):
            pass
        ballot = Ballot(**exchange.errand, model=released.hash, candidate=candidate.hash, published=published)
        for plant, reply, _ in exchange.show(ballot, released):
            if reply.vote:
                votes[plant] = reply.vote
            else:
                exchange.failures[plant] = MALFORMED
        if len(votes) >= loop.oversight.quorum:
            return dict(sorted(votes.items())), exchange.failures
        loop.oversight.step_failed(step, exchange.failures)


def objection(votes: Mapping[str, Vote]) -> str | None:
    """Return why the candidate is held, or None. No plant's gain makes up for another's clear loss."""
    voters = {kind: [plant for plant, vote in votes.items() if vote == kind] for kind in Vote}
    if len(voters[Vote.ABSTAIN]) == len(votes):
        return "no plant holds out data on which it can be compared with the current release"
    # One doubt is often chance. A misfit alone may be a newcomer, but it makes a doubt more likely real.
    warnings = len(voters[Vote.DOUBT]) + len(voters[Vote.MISFIT]) if voters[Vote.DOUBT] else 0
    if not voters[Vote.AGAINST] and len(voters[Vote.FOR]) >= (2 * warnings if warnings > 1 else warnings):
        return None
    return "; ".join(
        meaning.format(some_of(voters[kind])) for kind, meaning in _MEANINGS.items() if voters[kind]
    )
