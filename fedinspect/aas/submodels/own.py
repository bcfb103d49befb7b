"""Our own two submodels, for what IDTA's templates have no place: the model card and the federation."""

import json
from collections.abc import Iterable
from datetime import date

from basyx.aas import model

from fedinspect.aas.names import file_element, own_meaning
from fedinspect.aas.subject import Subject
from fedinspect.aas.submodels.elements import Element, attachment, group, sequence, submodel, value
from fedinspect.shared_models.release import MODEL_CARD

SHELL_FORMAT = 1
"""Rises whenever the same release would give other bytes. Packages in earlier formats still open."""

_LIMITS = (
    "The model knows only products and conditions like those of the plants that trained it. Its scores and "
    "thresholds come from the same held-out data, so they are a little optimistic. Run 'fedinspect evaluate' "
    "on your own labelled data before it decides on a line."
)


class _Vocabulary:
    """Each element's semantic id ends in the submodel's name and its own."""

    def __init__(self, submodel: str) -> None:
        self._submodel = submodel

    def meaning(self, name: str) -> str:
        return own_meaning(self._submodel, name)

    def values(self, **contents: str | float | date | None) -> list[Element]:
        return [value(name, self.meaning(name), content) for name, content in contents.items()]

    def names(self, name: str, names: Iterable[str]) -> Element:
        return sequence(name, self.meaning(name), (value(None, None, item) for item in names))


def model_card(subject: Subject) -> model.Submodel:
    own, manifest = _Vocabulary("ModelCard"), subject.manifest
    classes = subject.usecase.get("classes")
    roles = classes if isinstance(classes, dict) else {}
    scores = (
        group(None, own.meaning("ClassMetric"), *own.values(Class=name, Metric=metric, Value=float(figure)))
        for name, figures in manifest.metrics.by_class.items()
        for metric, figure in figures.items()
    )
    score = manifest.metrics.score
    return submodel(
        subject.name,
        "ModelCard",
        own_meaning("ModelCard"),
        *own.values(
            IntendedUse=subject.kind.purpose,
            Description=subject.description,
            Limits=f"{manifest.metrics.caveat} {_LIMITS}".strip(),
            CodeLicence=manifest.code_licence,
            StartingWeights=manifest.origin.weights,
            StartingWeightsLicence=manifest.origin.licence,
            Parameters=manifest.parameters,
            Metric=manifest.metric,
            Score=None if score is None else float(score),
        ),
        sequence("MetricsByClass", own.meaning("MetricsByClass"), scores),
        own.names("RequiredClasses", (name for name, role in roles.items() if role == "required")),
        attachment("Text", own.meaning("Text"), MODEL_CARD) if MODEL_CARD in manifest.parts else None,
    )


def federation(subject: Subject) -> model.Submodel:
    """Holds all that a search needs, so that one query finds every offer."""
    own, manifest, usecase = _Vocabulary("Federation"), subject.manifest, subject.usecase["id"]
    joining = (
        "Ask the publisher for an invite. Then run: fedinspect client join INVITE; "
        f"fedinspect client contribute {usecase} DATA; fedinspect client run"
    )
    score = manifest.metrics.score
    return submodel(
        subject.name,
        "Federation",
        own_meaning("Federation"),
        *own.values(
            ShellFormat=SHELL_FORMAT,
            Release=subject.name,
            UseCaseId=usecase,
            Task=subject.task,
            Description=subject.description,
            Version=manifest.version,
            Created=subject.created,
            ParentRelease=manifest.parent,
            Rounds=manifest.rounds,
            Plants=manifest.plants,
            Metric=manifest.metric,
            Score=None if score is None else float(score),
            Licence=manifest.code_licence,
        ),
        own.names("Classes", subject.classes),
        own.names("Features", subject.features),
        *own.values(
            Preprocessing=subject.kind.preprocessing,
            InputSize=", ".join(f"{along}: {size}" for size, along in subject.inputs),
            UseCase=json.dumps(subject.usecase, separators=(",", ":")),
            WeightsSha256=manifest.parts[subject.weights].sha256,
            ContainerImage=subject.image,
        ),
        group(
            "Publisher",
            own.meaning("Publisher"),
            *own.values(Fingerprint=subject.publisher, HowToJoin=joining),
        ),
        group(
            "Files",
            own.meaning("Files"),
            *(attachment(file_element(name), own.meaning("File"), name) for name in subject.files),
        ),
    )
