"""`demo conformity`: from meshes to checked vans with no labelled picture, and what each stage gains."""

import base64
import json
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import yaml

from fedinspect.client.line.home import LineHome
from fedinspect.datasets.folders import pictures_under
from fedinspect.datasets.scenes import van_plant, vans
from fedinspect.datasets.scenes.assembly import Assembly, read_assembly
from fedinspect.datasets.scenes.synth import synth
from fedinspect.datasets.unlabelled import with_unlabelled
from fedinspect.errors import UserError
from fedinspect.files import new_folder, write_file
from fedinspect.pages import page_templates
from fedinspect.progress import log
from fedinspect.server.training.checkpoint import Checkpoint
from fedinspect.shared_models.backbones import BACKBONES
from fedinspect.shared_models.pretrained import timm_weights
from fedinspect.shared_models.publishing import History, assemble_release
from fedinspect.shared_models.release import Release
from fedinspect.shared_models.tasks import make_task, parse_usecase, read_sound_data
from fedinspect.shared_models.translation.folders import translate
from fedinspect.simulation.conformity_stages import Stage, check_on_the_line, score_stages
from fedinspect.simulation.local_run import CHECKPOINT, train_locally
from fedinspect.simulation.workspace import STATE
from fedinspect.usecase import read_yaml

PICTURE = (384, 240)
_BATCH = 8
_HELD_OUT = 0.12


@dataclass(frozen=True)
class Scale:
    scenes: int = 600
    unlabelled_units: int = 30
    test_units: int = 48
    translator_steps: int = 800
    first_steps: int = 800
    further_steps: int = 400
    steps_a_round: int = 50
    network: str = "mobilenetv3-large"
    canvas: tuple[int, int] = (256, 160)


def _require_weights(network: str) -> None:
    if network in BACKBONES:
        try:
            timm_weights(name := BACKBONES[network].timm_name)
        except UserError as error:
            raise UserError(
                f"This demo needs the pretrained weights timm/{name}, and huggingface.co cannot be reached. "
                "Connect once, or copy the folder ~/.cache/huggingface from a machine that has run it. "
                "The other demos download nothing."
            ) from error


def _generate(folder: Path, scale: Scale) -> Assembly:
    if not folder.exists():
        with new_folder(folder) as scratch:
            assembly = read_assembly(variants := vans.write_meshes(scratch / "meshes"))
            synth(variants, scratch / "rendered", count=scale.scenes, size=PICTURE)
            van_plant.write_plant(scratch / "unlabelled", assembly, scale.unlabelled_units, PICTURE, seed=1)
            van_plant.write_plant(scratch / "test", assembly, scale.test_units, PICTURE, seed=2)
    return read_assembly(folder / "meshes/variants.csv")


def _train(
    out: Path, name: str, scenes: Path, scale: Scale, start: Release | None, unlabelled: Path | None = None
) -> Release:
    if (folder := out / name / "release").exists():
        return Release.open(folder)
    steps = scale.further_steps if start else scale.first_steps
    training = {
        "rounds": steps // scale.steps_a_round,
        "passes": steps * _BATCH / (scale.scenes * (1 - _HELD_OUT)),
        "batch_size": _BATCH,
        "validation_share": _HELD_OUT,
        "quantise": False,
        "learning_rate": 1e-3 if start else 2e-3,
    }
    settings = {"id": "vans", "network": scale.network, "image_size": scale.canvas, "training": training}
    taught = {"pseudo_labels": bool(unlabelled)}
    task = make_task(parse_usecase(read_yaml(out / "generated/rendered/usecase.yaml") | settings | taught))
    data = read_sound_data(task.usecase, scenes, to_test=True)
    if unlabelled:
        data = with_unlabelled(replace(data, unlabelled=pictures_under(unlabelled)))
    work = out / name / STATE
    if start and not (work / CHECKPOINT).exists():
        Checkpoint.at_start(0, task.model_of(start), start.manifest.origin).save(work / CHECKPOINT)
    state = train_locally(task, {"plant": data}, folder=work)
    history = History(state.progress.origin, state.progress.rounds, 1, state.progress.metrics)
    release = Release.write(folder, *assemble_release(task, state.model, history))
    shutil.rmtree(work)
    return release


def _write_stations(file: Path, cameras: Mapping[str, list[str]]) -> None:
    conformity = {"parts": "generated/test/parts.csv", "gallery": "translation/gallery", "views": cameras}
    station = {"release": "pseudo-labelled/release", "conformity": conformity}
    stations = {"format": 1, "stations": {"final": station}}
    write_file(file, yaml.safe_dump(stations, sort_keys=False, default_flow_style=None).encode())


def demo_conformity(out: Path, scale: Scale | None = None) -> list[Stage]:
    """Write `report.html`, `results.json` and `stations.yaml`. Called again, it goes on where it stopped.

    The three detectors go on from one first detector for as many steps, so no gain is one of longer training.
    """
    scale, generated, translation = scale or Scale(), out / "generated", out / "translation"
    rendered, unlabelled, test = (generated / name for name in ("rendered", "unlabelled", "test"))
    _require_weights(scale.network)
    log.info("Step 1 of 7: rendering vans. The plant's pictures of them are generated too, in another look.")
    cameras = van_plant.cameras(_generate(generated, scale), PICTURE)
    log.info("Step 2 of 7: translating the scenes and the gallery into the plant's look.")
    if not (translation / "preview.jpg").exists():
        translate(rendered, unlabelled, translation, steps=scale.translator_steps)
    log.info("Step 3 of 7: training a first detector on the rendered scenes.")
    first = _train(out, "first", rendered / "scenes", scale, None)
    log.info("Step 4 of 7: training it further on the same scenes, to compare with.")
    _train(out, "rendered", rendered / "scenes", scale, first)
    log.info("Step 5 of 7: training it further on the translated scenes instead.")
    _train(out, "translated", translation / "scenes", scale, first)
    log.info("Step 6 of 7: the same, and on the plant's pictures as a teacher labels them.")
    _train(out, "pseudo-labelled", translation / "scenes", scale, first, unlabelled)
    log.info("Step 7 of 7: checking %d new vans.", scale.test_units)
    _write_stations(out / "stations.yaml", cameras)
    stages = score_stages(out, test, cameras)
    verdicts = check_on_the_line(out / "stations.yaml", test, LineHome.open(out / "home", create=True))

    results = {
        "format": 1,
        "metric": "example-based F1",
        "stages": [*map(asdict, stages)],
        "verdicts": verdicts,
    }
    write_file(out / "results.json", json.dumps(results, indent=2).encode() + b"\n")
    previews = [
        base64.b64encode((one / "preview.jpg").read_bytes()).decode() for one in (rendered, translation)
    ]
    template = page_templates("fedinspect.simulation").get_template("conformity.html")
    write_file(out / "report.html", template.render(results, scale=scale, previews=previews).encode())
    return stages
