"""The read profiles of the AAS Repository and Submodel Repository APIs, version 3.0."""

import json
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from fedinspect.aas.names import FILES, PACKAGE_TYPE, PLOT, SHELLS, SUBMODELS, Json
from fedinspect.aas.views import Node
from fedinspect.server.catalog import downloads, queries, shelf
from fedinspect.server.catalog.shelf import SHELL, SUBMODEL, Kind
from fedinspect.server.home import CoordinatorHome

Handler = Callable[[Request], Response]

_MOST_SERIALISED = 50
_PROFILES = [
    f"https://admin-shell.io/aas/API/3/0/{service}ServiceSpecification/SSP-002"
    for service in (
        "AssetAdministrationShellRepository",
        "SubmodelRepository",
        "AssetAdministrationShellRegistry",
        "SubmodelRegistry",
    )
]
_FORMS: dict[str, Callable[[Node, bool], Any]] = {
    "": lambda node, deep: node.normal(deep=deep),
    "metadata": lambda node, _: node.metadata(),
    "value": lambda node, deep: node.value(deep=deep),
    "reference": lambda node, _: node.reference(),
    "path": lambda node, deep: list(node.paths(deep=deep)),
}


def stored(home: CoordinatorHome, kind: Kind, identifier: str) -> tuple[str, Json]:
    if not (found := shelf.document(home, kind, identifier)):
        raise downloads.not_published()
    return found


def _form(request: Request, allowed: Iterable[str] = _FORMS) -> str:
    form: str = request.path_params.get("form", "")
    if form not in allowed:
        raise HTTPException(400, "This cannot be shown in that form.")
    return form


def _items(node: Node, form: str, deep: bool) -> list[Any]:
    """In a list, each path is an item of its own."""
    shown = _FORMS[form](node, deep)
    return list(shown) if form == "path" else [shown]


class Repository:
    def __init__(self, home: CoordinatorHome) -> None:
        self._home = home

    def handlers(self) -> dict[str, Handler]:
        """Each path comes after its form with `$`, which would else be taken for an identifier."""
        shell = "/shells/{shell}"
        plain: dict[str, Handler] = {
            "/description": lambda _: JSONResponse({"profiles": _PROFILES}),
            "/serialization": self._serialization,
            f"{shell}/asset-information": lambda request: JSONResponse(
                self._shell(request)[1]["assetInformation"]
            ),
            f"{shell}/asset-information/thumbnail": self._thumbnail,
            f"{shell}/submodel-refs": lambda request: queries.page_of(
                request, self._shell(request)[1]["submodels"]
            ),
        }
        shaped: dict[str, Handler] = {
            "/shells": self._shells,
            shell: self._one_shell,
            "/submodels": self._submodels,
        }
        for submodel in ("/submodels/{submodel}", f"{shell}/submodels/{{submodel}}"):
            plain[f"{submodel}/submodel-elements/{{path}}/attachment"] = self._attachment
            shaped[submodel] = self._node
            shaped[f"{submodel}/submodel-elements"] = self._elements
            shaped[f"{submodel}/submodel-elements/{{path}}"] = self._node
        return {f"{path}/${{form}}": handler for path, handler in shaped.items()} | shaped | plain

    def _shell(self, request: Request) -> tuple[str, Json]:
        return stored(self._home, SHELL, queries.decoded(request.path_params["shell"]))

    def _find(self, request: Request) -> tuple[str, Node]:
        """Return the submodel or the element that the path names, after the name of its release."""
        release, submodel = stored(self._home, SUBMODEL, queries.decoded(request.path_params["submodel"]))
        node = Node.root(submodel).find(request.path_params.get("path", ""))
        if not node or ("shell" in request.path_params and self._shell(request)[0] != release):
            raise downloads.not_published()
        return release, node

    def _listing(self, request: Request, kind: Kind, form: str, **filters: Any) -> Response:
        deep, id_short = queries.is_deep(request), request.query_params.get("idShort")

        def items(text: str) -> Iterable[str]:
            return (
                [text]
                if deep and not form
                else map(json.dumps, _items(Node.root(json.loads(text)), form, deep))
            )

        def rows(start: int) -> Iterable[tuple[int, Iterable[str]]]:
            found = shelf.documents(self._home, kind, start, id_short=id_short, **filters)
            return ((number, items(text)) for number, text in found)

        return queries.page(request, rows)

    def _shells(self, request: Request) -> Response:
        return self._listing(
            request, SHELL, _form(request, ("", "reference")), asset_ids=queries.asset_ids(request)
        )

    def _submodels(self, request: Request) -> Response:
        return self._listing(request, SUBMODEL, _form(request), semantic_id=queries.semantic_id(request))

    def _one_shell(self, request: Request) -> Response:
        form = _form(request, ("", "reference"))
        return JSONResponse(_FORMS[form](Node.root(self._shell(request)[1]), True))

    def _node(self, request: Request) -> Response:
        form, (_, node) = _form(request), self._find(request)
        if form == "path" and not node.can_have_children:
            raise HTTPException(400, "Only a submodel, a collection or a list has paths.")
        return JSONResponse(_FORMS[form](node, queries.is_deep(request)))

    def _elements(self, request: Request) -> Response:
        form, deep, (_, node) = _form(request), queries.is_deep(request), self._find(request)
        elements = Node(node.normal(deep=deep), node.keys).children()
        return queries.page_of(
            request, (item for element in elements for item in _items(element, form, True))
        )

    def _attachment(self, request: Request) -> Response:
        release, node = self._find(request)
        if node.kind != "File":
            raise HTTPException(405, "Only a File has an attachment.")
        return downloads.attachment(self._home, request, release, node.content["value"].removeprefix(FILES))

    def _thumbnail(self, request: Request) -> Response:
        return downloads.attachment(self._home, request, self._shell(request)[0], PLOT)

    def _serialization(self, request: Request) -> Response:
        """With no ids, everything. A shell brings its submodels, unless some are named."""
        queries.choice(request, "includeConceptDescriptions", "true", "false")
        shell_ids, submodel_ids = (queries.identifiers(request, name) for name in ("aasIds", "submodelIds"))
        if not shell_ids and not submodel_ids:
            everything = islice(shelf.documents(self._home, SHELL), _MOST_SERIALISED + 1)
            shell_ids = [json.loads(text)["id"] for _, text in everything]
        if max(len(shell_ids), len(submodel_ids)) > _MOST_SERIALISED:
            raise HTTPException(400, f"Name at most {_MOST_SERIALISED} with aasIds or submodelIds.")
        shells = dict(stored(self._home, SHELL, identifier) for identifier in shell_ids)
        accepted = request.headers.get("accept", "")
        if PACKAGE_TYPE in accepted:
            if len(shells) != 1:
                raise HTTPException(400, "A package holds one shell. Name it with aasIds.")
            return downloads.package(self._home, request, *shells)
        wanted = submodel_ids or [
            link["keys"][0]["value"] for shell in shells.values() for link in shell["submodels"]
        ]
        submodels = [stored(self._home, SUBMODEL, identifier)[1] for identifier in dict.fromkeys(wanted)]
        environment = {
            key: found for key, found in ((SHELLS, list(shells.values())), (SUBMODELS, submodels)) if found
        }
        if accepted.startswith("application/xml"):
            from fedinspect.aas.shell import to_xml

            return Response(to_xml(environment), media_type="application/xml")
        return JSONResponse(environment)
