"""The phases that fit an anomaly model's mixtures."""

from itertools import islice

import numpy as np

from fedinspect.shared_models.anomaly.mixture import GROWING_AXES, Mixture, Moments, growing_steps
from fedinspect.shared_models.anomaly.phases import Counting
from fedinspect.shared_models.anomaly.scoring import Level, levels_of
from fedinspect.shared_models.network_task import canvas_of
from fedinspect.shared_models.task import Arrays, Ask, Local, Outcome, SharedModel, Step

_IMAGES_AT_ONCE = 32


class Fit(Counting):
    """A step of hard-assignment EM. The mixtures first grow, and then find their components' axes."""

    def _mixtures(self, facts: Arrays) -> list[tuple[Level, Mixture]]:
        return [(level, Mixture.of(facts, level.name)) for level in levels_of(self.usecase, canvas_of(facts))]

    def _fits(self, facts: Arrays) -> int:
        return int(facts["fits"][0]) + 1

    def ask(self, step: Step, facts: Arrays) -> Ask:
        return Ask(
            {
                f"{level.name}.{name}": shape
                for level, mixture in self._mixtures(facts)
                for name, shape in mixture.shapes().items()
            }
        )

    def _count(self, model: SharedModel, local: Local) -> Arrays:
        counting = [(level, Moments(mixture)) for level, mixture in self._mixtures(model.facts)]
        described = (self.network().module.describe(seen).cpu().numpy() for seen in self._seen(model, local))
        while images := list(islice(described, _IMAGES_AT_ONCE)):
            for level, moments in counting:
                moments.add([regions[:, level.rows].reshape(-1, regions.shape[2]) for regions in images])
        return {
            f"{level.name}.{name}": sums
            for level, moments in counting
            for name, sums in moments.statistics().items()
        }

    def absorb(self, step: Step, facts: Arrays, sums: Arrays) -> Outcome:
        fits = self._fits(facts)
        learned: Arrays = {"fits": np.array([fits])}
        for level, before in self._mixtures(facts):
            mixture, gains = before.refitted({name: sums[f"{level.name}.{name}"] for name in before.shapes()})
            main_axes = f"{level.name}.main_axes"
            if not fits:
                learned[main_axes] = mixture.axes[0, :, : level.axes].copy()
                if not level.rows.start:
                    learned |= {"centre": mixture.means[0], "whitening": mixture.whitening()}
                mixture = mixture.split(gains, level.components).probing(mixture.axes[0, :, :GROWING_AXES])
            elif fits < growing_steps(self.usecase.components):
                mixture = mixture.split(gains, level.components)
            elif fits == growing_steps(self.usecase.components):
                mixture = mixture.probing(facts[main_axes])
            learned |= mixture.facts(level.name)
        return Outcome(learned)


class Basis(Fit):
    """The first step: the mean and the covariance of all cells, which the autoencoder needs too."""

    def _fits(self, facts: Arrays) -> int:
        return 0

    def _mixtures(self, facts: Arrays) -> list[tuple[Level, Mixture]]:
        blank = Mixture.blank(self.network().module.channels)
        return [(level, blank) for level in levels_of(self.usecase, canvas_of(facts))]
