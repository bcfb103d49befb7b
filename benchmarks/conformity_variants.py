"""What the demo's station says of a variant that its gallery lacks, or has only a few pictures of.

Each variant in turn is taken out of the gallery, or cut down. The vans are new.
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

from benchmarks.report import report
from fedinspect.api import conformity as api
from fedinspect.client.line.conformity.comparison import compare
from fedinspect.client.line.conformity.gallery import Gallery, examples_in
from fedinspect.datasets.crops import crop
from fedinspect.datasets.images import decode
from fedinspect.datasets.scenes import van_plant
from fedinspect.datasets.scenes.assembly import read_assembly
from fedinspect.shared_models.detection.embedder import Embedder
from fedinspect.shared_models.release import GRAPH
from fedinspect.simulation.conformity_demo import PICTURE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path)
    parser.add_argument("--seed", type=int, default=4)
    options = parser.parse_args()
    checker = api.open_checker(options.demo / "stations.yaml")
    embed, fitted = Embedder(checker.inspector.release.part(GRAPH)), {}
    with tempfile.TemporaryDirectory() as name:
        assembly, folder = read_assembly(options.demo / "generated/meshes/variants.csv"), Path(name)
        van_plant.write_plant(folder, assembly, 24, PICTURE, options.seed)
        for unit, built in van_plant.read_built(folder).items():
            views = api.read_views([folder / unit])
            pictures = {name: decode(content) for name, content in views.items()}
            seen = [
                (s, embed(crop(pictures[s.view], s.box))) for v in checker.look(views) for s in v.sightings
            ]
            for part, variant in built["parts"].items():
                fitted.setdefault((part, variant), []).append([one for one in seen if one[0].part == part])

    examples = [
        replace(one, read=cache(lambda one=one: embed(one.read())))
        for one in examples_in(options.demo / "translation/gallery")
    ]
    for kept in (0, 1, 3, 10, 1000):
        states = Counter()
        for (part, variant), units in fitted.items():
            gallery, own = Gallery(lambda vector: vector), [one for one in examples if one.part == part]
            others = [one for one in own if one.variant != variant]
            gallery.update(others + [one for one in own if one.variant == variant][:kept])
            # A variant that is in no gallery is fitted in place of each known one; a new one, as listed.
            for listed in [variant] if kept else {one.variant for one in others}:
                for seen in units:
                    sightings = [replace(one, match=gallery.match(part, vector)) for one, vector in seen]
                    states[compare({part: listed}, sightings, [part], {part: 1}, gallery)[0].state] += 1
        shares = {state: round(count / states.total(), 3) for state, count in states.most_common()}
        report(pictures="all" if kept == 1000 else kept, cases=states.total(), **shares)


if __name__ == "__main__":
    main()
