"""`demo conformity`: from meshes to checked vans with no labelled picture, and what each stage gains."""

import base64
import json
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import mean

import numpy as np
import yaml

from fedinspect.client.line.conformity.checker import Checker
from fedinspect.client.line.conformity.checks import recent_checks, store_check
from fedinspect.client.line.conformity.comparison import best_sightings
from fedinspect.client.line.conformity.offline import open_checker, read_views
from fedinspect.client.line.home import LineHome
from fedinspect.client.line.settings import Conformity
from fedinspect.datasets.scenes import vans
from fedinspect.datasets.scenes.assembly import BODY, Assembly, Unit, read_assembly
from fedinspect.datasets.scenes.synth import synth
from fedinspect.errors import UserError
from fedinspect.files import new_folder, write_file
from fedinspect.pages import page_templates
from fedinspect.progress import log, tracked
from fedinspect.shared_models.backbones import BACKBONES
from fedinspect.shared_models.inspection import open_inspector
from fedinspect.shared_models.pretrained import timm_weights
from fedinspect.shared_models.tasks import parse_usecase
from fedinspect.shared_models.translation.folders import translate
from fedinspect.simulation.experiment import simulate
from fedinspect.usecase import read_yaml

PICTURE, CANVAS = (384, 240), (256, 160)
_NETWORK = "mobilenetv3-large"


@dataclass(frozen=True)
class Scale:
    scenes: int = 500
    unlabelled_units: int = 30
    test_units: int = 24
    translator_steps: int = 1000
    rounds: int = 25
    passes: float = 12


@dataclass(frozen=True)
class Stage:
    """Example-based F1, the mean over units, of the parts that were found and of their exact variants."""

    name: str
    parts: float
    variants: float


def _as_built(assembly: Assembly, listed: Unit, fault: str, random: np.random.Generator) -> tuple[Unit, Unit]:
    """Return the parts list, and what is fitted."""
    part = str(random.choice([name for name in listed if name != BODY]))
    without = {name: variant for name, variant in listed.items() if name != part}
    other = str(random.choice([variant for variant in assembly.parts[part] if variant != listed[part]]))
    cases = {
        "missing": (listed, without),
        "extra": (without, listed),
        "wrong": (listed, without | {part: other}),
    }
    return cases.get(fault, (listed, listed))


def write_plant(folder: Path, assembly: Assembly, units: int, seed: int) -> None:
    """Write the views of vans, of which every second has a fault, their parts lists, and what is fitted."""
    lines, fitted = ["unit,part,variant"], {}
    for number in tracked(range(units), "Photographing vans", units, "van"):
        random, name = np.random.default_rng([seed, number]), f"VAN-{seed}{number:03}"
        fault = ("", "missing", "", "wrong", "", "extra")[number % 6]
        listed, built = _as_built(assembly, assembly.random_unit(random, 0.1), fault, random)
        vans.write_unit(folder / name, assembly, built, PICTURE, random)
        lines += [f"{name},{part},{variant}" for part, variant in listed.items() if part != BODY]
        fitted[name] = {"fault": fault, "parts": {part: kind for part, kind in built.items() if part != BODY}}
    (folder / "parts.csv").write_text("\n".join(lines) + "\n")
    (folder / "fitted.json").write_text(json.dumps(fitted))


def _generate(folder: Path, scale: Scale) -> Assembly:
    if not folder.exists():
        with new_folder(folder) as scratch:
            assembly = read_assembly(variants := vans.write_meshes(scratch / "meshes"))
            synth(variants, scratch / "rendered", count=scale.scenes, size=PICTURE)
            write_plant(scratch / "unlabelled", assembly, scale.unlabelled_units, seed=1)
            write_plant(scratch / "test", assembly, scale.test_units, seed=2)
    return read_assembly(folder / "meshes/variants.csv")


def _network() -> str:
    try:
        timm_weights(BACKBONES[_NETWORK].timm_name)
    except UserError:
        log.warning("The pretrained weights cannot be downloaded. From random ones, the demo finds far less.")
        return "yolov8n"
    return _NETWORK


def _train(out: Path, name: str, data: Path, scale: Scale, **settings: object) -> None:
    """Each detector starts alike and takes as many steps, so that a gain is not one of longer training."""
    if (out / name / "results.json").exists():
        return
    log.info("Training the detector '%s'.", name)
    training = {"rounds": scale.rounds, "passes": scale.passes, "batch_size": 8, "quantise": False}
    settings |= {"id": "vans", "image_size": CANVAS, "training": training}
    usecase = parse_usecase(read_yaml(out / "generated/rendered/usecase.yaml") | settings)
    simulate(usecase, [data], out=out / name)


def _f1(found: Iterable[object], fitted: Iterable[object]) -> float:
    found, fitted = set(found), set(fitted)
    return 2 * len(found & fitted) / (len(found) + len(fitted))


def score_stages(out: Path, units: Path, cameras: Mapping[str, list[str]]) -> list[Stage]:
    """As in the paper, a variant counts as found if any view votes for it, until the last stage picks one."""
    truth, rendered, translated = (
        json.loads((units / "fitted.json").read_text()),
        "generated/rendered",
        "translation",
    )
    stages = []
    for names, release, gallery, views in (
        (["rendered only"], "rendered", rendered, {}),
        (["translated"], "translated", rendered, {}),
        (["pseudo-labelled"], "pseudo-labelled", rendered, {}),
        (["translated gallery"], "pseudo-labelled", translated, {}),
        (["fixed cameras", "post-processed"], "pseudo-labelled", translated, cameras),
        (["fixed cameras, no teacher", "post-processed, no teacher"], "translated", translated, cameras),
    ):
        settings = Conformity(
            parts=str(units / "parts.csv"), gallery=out / gallery / "gallery", views=dict(views)
        )
        checker = Checker(open_inspector(out / release), settings)
        seen = {
            unit: [
                one
                for view in checker.look(read_views([units / unit]))
                for one in view.sightings
                if one.clear
            ]
            for unit in tracked(truth, f"Scoring '{names[0]}'", len(truth), "van")
        }
        for name in names:
            found = {
                unit: [(one.part, one.match and one.match.variant) for one in seen[unit]] for unit in truth
            }
            parts = mean(_f1(dict(found[unit]), truth[unit]["parts"]) for unit in truth)
            variants = mean(_f1(found[unit], truth[unit]["parts"].items()) for unit in truth)
            stages.append(Stage(name, round(parts, 4), round(variants, 4)))
            seen = {unit: list(best_sightings(sightings).values()) for unit, sightings in seen.items()}
    return stages


def _check_on_the_line(out: Path, cameras: Mapping[str, list[str]]) -> dict[str, dict[str, int]]:
    """Fill a line's history, and count its verdicts by whether the van has a fault."""
    conformity = {
        "parts": "generated/test/parts.csv",
        "gallery": "translation/gallery",
        "views": dict(cameras),
    }
    stations = {
        "format": 1,
        "stations": {"final": {"release": "translated/release", "conformity": conformity}},
    }
    write_file(
        out / "stations.yaml", yaml.safe_dump(stations, sort_keys=False, default_flow_style=None).encode()
    )
    checker, home = open_checker(out / "stations.yaml"), LineHome.open(out / "home", create=True)
    counts = {kind: dict.fromkeys(("ok", "unsure", "nok"), 0) for kind in ("conforming", "faulty")}
    for unit, built in json.loads((out / "generated/test/fitted.json").read_text()).items():
        check = checker.check(views := read_views([out / "generated/test" / unit]))
        counts["faulty" if built["fault"] else "conforming"][check.verdict] += 1
        if not recent_checks(home, unit=unit):
            store_check(home, "final", checker.inspector, check, views)
    return counts


def demo_conformity(out: Path, scale: Scale | None = None) -> list[Stage]:
    """Write `report.html`, `results.json` and `stations.yaml`. Called again, it goes on where it stopped."""
    scale, generated, translation = scale or Scale(), out / "generated", out / "translation"
    log.info("The vans are generated, and so are the plant's pictures of them, in another look.")
    cameras, network = vans.cameras(_generate(generated, scale), PICTURE), _network()
    _train(out, "rendered", generated / "rendered/scenes", scale, network=network)
    if not (translation / "preview.jpg").exists():
        translate(generated / "rendered", generated / "unlabelled", translation, steps=scale.translator_steps)
    _train(out, "translated", translation / "scenes", scale, network=network)
    if not (both := out / "partly-labelled").exists():
        with new_folder(both) as scratch:
            for folder in (translation / "scenes", generated / "unlabelled"):
                shutil.copytree(
                    folder, scratch / folder.name, ignore=shutil.ignore_patterns("*.json", "*.csv")
                )
    _train(out, "pseudo-labelled", both, scale, network=network, pseudo_labels=True)

    stages, verdicts = score_stages(out, generated / "test", cameras), _check_on_the_line(out, cameras)
    results = {
        "format": 1,
        "metric": "example-based F1",
        "stages": list(map(asdict, stages)),
        "verdicts": verdicts,
    }
    write_file(out / "results.json", json.dumps(results, indent=2).encode() + b"\n")
    previews = [
        base64.b64encode((one / "preview.jpg").read_bytes()).decode()
        for one in (generated / "rendered", translation)
    ]
    template = page_templates("fedinspect.simulation").get_template("conformity.html")
    write_file(out / "report.html", template.render(results, scale=scale, previews=previews).encode())
    return stages
