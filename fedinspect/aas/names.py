"""The identifiers of a release's shell, which a catalog and its customers both work out."""

from typing import Any

from fedinspect.federation.signing import to_text

Json = dict[str, Any]

IDTA = "https://admin-shell.io/idta"
API_PATH = "/api/v3.0"
FILES = "/aasx/files/"
"""Where a package keeps the files that the shell refers to."""
PLOT = "scores.svg"
PACKAGE_TYPE = "application/asset-administration-shell-package+xml"
SHELLS, SUBMODELS = "assetAdministrationShells", "submodels"

_MEDIA_TYPES = {"json": "application/json", "md": "text/markdown", "svg": "image/svg+xml"}


def own_meaning(*path: str) -> str:
    """Return the semantic id of one of our own submodels, or of an element in it."""
    return f"urn:fedinspect:semantics:1:{':'.join(path)}"


FEDERATION = own_meaning("Federation")


def asset_id(release: str) -> str:
    return f"urn:fedinspect:release:{release}"


def shell_id(release: str) -> str:
    return f"urn:fedinspect:shell:{release}"


def submodel_id(release: str, submodel: str) -> str:
    return f"urn:fedinspect:submodel:{release}:{submodel}"


def page_path(release: str) -> str:
    return f"/catalog/releases/{release}"


def package_path(release: str) -> str:
    return f"/catalog/packages/{release}.aasx"


def in_url(identifier: str) -> str:
    """Return an identifier as the AAS API takes it in paths and queries."""
    return to_text(identifier.encode())


def file_element(name: str) -> str:
    """Return a file's idShort. The names of a release's files have no underscore, so no two share one."""
    return "File_" + name.replace("-", "_").replace(".", "_")


def media_type(name: str) -> str:
    return _MEDIA_TYPES.get(name.rpartition(".")[2], "application/octet-stream")


def meaning_of(element: Json) -> str | None:
    """Return the semantic id of a submodel or an element."""
    return next((key["value"] for key in element.get("semanticId", {}).get("keys", ())), None)


def external_reference(meaning: str) -> Json:
    return {"type": "ExternalReference", "keys": [{"type": "GlobalReference", "value": meaning}]}
