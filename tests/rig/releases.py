"""Releases that are described in full and weigh nothing, and where the standards' files are."""

from pathlib import Path

import pytest

from fedinspect.shared_models.release import Manifest, Metrics, Origin, Part, Release
from fedinspect.shared_models.tasks import parse_usecase

STANDARDS = Path(__file__).parents[3] / "shared" / "standards"
needs_standards = pytest.mark.skipif(not STANDARDS.is_dir(), reason="../shared/standards is absent")

STEEL = ("crazing", "inclusion", "patches", "pitted_surface", "rolled-in_scale", "scratches")


def light_release(folder, name="steel", version=1, *, parts=None, score=0.72, **settings):
    settings = settings if "task" in settings else {"task": "detection", "classes": list(STEEL), **settings}
    usecase = parse_usecase({"id": name, **settings}).document()
    files = {"weights.safetensors": f"weights of {name} {version}".encode(), "model-card.md": b"# Card\n"}
    files |= parts or {}
    figures = {"AP50": 0.7, "precision": 0.8, "recall": 0.6, "threshold": 0.2}
    manifest = Manifest(
        usecase=usecase,
        version=version,
        parent=None,
        created="2026-01-02T03:04:05+00:00",
        software="fedinspect 0.1.0",
        code_licence="AGPL-3.0-only",
        origin=Origin(weights="random weights", licence="none"),
        rounds=100,
        plants=3,
        parameters=1000,
        metric="mAP50",
        metrics=Metrics(
            score=score, by_class=dict.fromkeys(usecase.get("classes", ()) if score else (), figures)
        ),
        inference={"image_size": [224, 224]},
        parts={file: Part.of(content) for file, content in files.items()},
    )
    return Release.write(folder / f"{name}-{version}", manifest, files).folder
