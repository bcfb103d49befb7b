"""Before a candidate replaces a release, the plants score both on the images that they hold out."""

from fedinspect.server.oversight import FleetOversight
from fedinspect.server.rounds import Broadcast, RoundLoop
from fedinspect.shared_models.release import Metrics, Release
from fedinspect.shared_models.tasks import parse_usecase


def objection(loop: RoundLoop, oversight: FleetOversight, current: Release) -> str | None:
    """Return why the run's model may not be released, or None."""
    task = loop.task
    step = task.plan()[-1]
    models = [Broadcast.of(loop.state.model), Broadcast.of(task.model_of(current))]
    plants, left_out = oversight.plants(), dict[str, str]()
    while True:
        gathered = [loop.gather(oversight.grid, step, model, plants) for model in models]
        failures = {plant: reason for _, reasons in gathered for plant, reason in reasons.items()}
        if not failures:
            break
        # Two sums compare only if they are over the same plants.
        left_out |= failures
        plants = {name: node for name, node in plants.items() if name not in failures}
        if len(plants) < oversight.quorum:
            oversight.step_failed(step, left_out)
            plants, left_out = oversight.plants(), {}
    oversight.record_gate(plants, left_out)

    candidate, released = (
        task.phases[step.phase].absorb(step, model.model.facts, aggregate.sums).metrics or Metrics(score=None)
        for model, (aggregate, _) in zip(models, gathered, strict=True)
    )
    return task.objection(candidate, released, parse_usecase(current.manifest.usecase))
