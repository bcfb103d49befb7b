"""A release's Asset Administration Shell, in metamodel 3.0, the same bytes each time.

basyx writes 3.1, which the official checker and most tools do not read yet. The elements used here are
alike in both, so only XML's namespace has to be exchanged.
"""

import io
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import jinja2
from basyx.aas import model
from basyx.aas.adapter.json import AASToJsonEncoder, read_aas_json_file
from basyx.aas.adapter.xml import read_aas_xml_file, write_aas_xml_file

from fedinspect.aas.names import FILES, PLOT, SHELLS, SUBMODELS, Json, asset_id, media_type, shell_id
from fedinspect.aas.offers import Offer, federation_in
from fedinspect.aas.shipment import Head
from fedinspect.aas.subject import Subject
from fedinspect.aas.submodels import idta, interfaces, own
from fedinspect.aas.submodels.elements import plain
from fedinspect.aas.views import Node, value_only
from fedinspect.errors import UserError
from fedinspect.pages import page_templates

_XML_3_0, _XML_3_1 = b'"https://admin-shell.io/aas/3/0"', b'"https://admin-shell.io/aas/3/1"'
_BUILDERS = (
    idta.model_nameplate,
    idta.dataset,
    idta.deployment,
    idta.software_nameplate,
    interfaces.interfaces,
    own.model_card,
    own.federation,
)


@dataclass(frozen=True)
class Shell:
    environment: Json
    """The shell and its submodels, in the standard's JSON."""
    plot: bytes

    @classmethod
    def of(cls, head: Head) -> Self:
        try:
            subject = Subject(head)
            submodels = [build(subject) for build in _BUILDERS]
            return cls(_environment([_shell(subject, submodels), *submodels]), _plot(subject))
        except (ValueError, TypeError, AttributeError) as error:
            raise UserError(f"The manifest of {head.manifest.name} is damaged: {error}") from error

    def bears_out(self, stored: "Shell") -> bool:
        """Tell whether a package's shell says what this one, built from its release, does.

        One in an earlier format is worded otherwise, so there only the facts and the files are compared.
        """
        if 0 < value_only(federation_in(stored.environment))["ShellFormat"] < own.SHELL_FORMAT:
            return stored._facts() == self._facts()
        return stored == self

    def _facts(self) -> tuple[Json, set[str]]:
        offer = Offer.of(federation_in(self.environment))
        nodes = [Node.root(submodel) for submodel in self.environment[SUBMODELS]]
        files = {node.content["value"] for root in nodes for node in root.walk() if node.kind == "File"}
        return offer.model_dump(exclude={"description"}), files


def _shell(subject: Subject, submodels: Iterable[model.Submodel]) -> model.AssetAdministrationShell:
    keys = [
        ("useCase", subject.usecase["id"]),
        ("task", subject.task),
        *(("class", c) for c in subject.classes),
    ]
    asset = model.AssetInformation(
        model.AssetKind.TYPE,
        asset_id(subject.name),
        [model.SpecificAssetId(name, plain(text)) for name, text in keys],
        default_thumbnail=model.Resource(FILES + PLOT, media_type(PLOT)),
    )
    return model.AssetAdministrationShell(
        asset,
        shell_id(subject.name),
        "Model_" + subject.name.replace("-", "_"),
        display_name=model.MultiLanguageNameType({"en": subject.name[:64]}),
        submodel={model.ModelReference.from_referable(submodel) for submodel in submodels},
    )


@cache
def _plot_template() -> jinja2.Template:
    return page_templates(__package__).get_template(PLOT)


def _plot(subject: Subject) -> bytes:
    metric, metrics = subject.manifest.metric, subject.manifest.metrics
    by_class = [(name, next(iter(row.values()))) for name, row in metrics.by_class.items() if row]
    bars = [] if metrics.score is None else [("all", metrics.score), *(by_class if len(by_class) > 1 else ())]
    title = (
        f"{metric} on the plants' held-out data" if bars else "Nothing was held out, so there are no scores"
    )
    return plain(_plot_template().render(title=title, bars=bars)).encode()


def _ordered(objects: Iterable[Any]) -> list[Any]:
    """basyx keeps a shell's references and asset ids in sets, whose order differs between processes."""
    objects = list(objects)
    for shell in objects:
        if isinstance(shell, model.AssetAdministrationShell):
            shell.submodel = sorted(shell.submodel, key=lambda link: link.key[0].value)  # type: ignore[assignment]
            asset = shell.asset_information
            asset.specific_asset_id = sorted(asset.specific_asset_id, key=lambda key: (key.name, key.value))
    return sorted(objects, key=lambda found: found.id)


def _environment(objects: Iterable[Any]) -> Json:
    documents = json.loads(json.dumps(_ordered(objects), cls=AASToJsonEncoder))
    return {
        SHELLS: [found for found in documents if found["modelType"] == "AssetAdministrationShell"],
        SUBMODELS: [found for found in documents if found["modelType"] == "Submodel"],
    }


def to_json(environment: Json) -> bytes:
    return json.dumps(environment, indent=1, ensure_ascii=False).encode() + b"\n"


def to_xml(environment: Json) -> bytes:
    objects: Any = _ordered(read_aas_json_file(io.StringIO(json.dumps(environment)), failsafe=False))
    write_aas_xml_file(written := io.BytesIO(), objects)
    return written.getvalue().replace(_XML_3_1, _XML_3_0, 1)


def from_json(content: bytes) -> Json:
    return _environment(read_aas_json_file(io.StringIO(content.decode("utf-8-sig")), failsafe=False))


def from_xml(content: bytes) -> Json:
    return _environment(read_aas_xml_file(io.BytesIO(content.replace(_XML_3_0, _XML_3_1, 1)), failsafe=False))
