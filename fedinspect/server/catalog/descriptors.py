"""The AAS registries and discovery: where each shell and submodel is, and which shell an asset has."""

import json
from collections.abc import Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from fedinspect.aas.names import API_PATH, Json, in_url
from fedinspect.server.catalog import downloads, queries, shelf
from fedinspect.server.catalog.repository import Handler, stored
from fedinspect.server.catalog.shelf import SHELL, SUBMODEL, Kind
from fedinspect.server.home import CoordinatorHome


class Descriptors:
    def __init__(self, home: CoordinatorHome) -> None:
        self._home = home

    def handlers(self) -> dict[str, Handler]:
        shell = "/shell-descriptors/{shell}"
        return {
            "/shell-descriptors": self._shells,
            shell: lambda request: JSONResponse(self._of_shell(self._shell(request))),
            f"{shell}/submodel-descriptors": lambda request: queries.page_of(
                request, self._in_shell(request)
            ),
            f"{shell}/submodel-descriptors/{{submodel}}": self._one_in_shell,
            "/submodel-descriptors": lambda request: self._listing(request, SUBMODEL, self._of_submodel),
            "/submodel-descriptors/{submodel}": self._submodel,
            "/lookup/shells": self._lookup,
            "/lookup/shells/{shell}": self._asset_links,
        }

    def _located(self, found: Json, interface: str, collection: str) -> Json:
        href = f"{shelf.address(self._home)}{API_PATH}/{collection}/{in_url(found['id'])}"
        endpoint = {
            "interface": interface,
            "protocolInformation": {"href": href, "endpointProtocol": "HTTPS"},
        }
        return {"id": found["id"], "idShort": found["idShort"], "endpoints": [endpoint]}

    def _of_submodel(self, submodel: Json) -> Json:
        return self._located(submodel, "SUBMODEL-3.0", "submodels") | {"semanticId": submodel["semanticId"]}

    def _of_shell(self, shell: Json) -> Json:
        asset = {
            key: shell["assetInformation"][key] for key in ("assetKind", "globalAssetId", "specificAssetIds")
        }
        submodels = shelf.outlines(self._home, [link["keys"][0]["value"] for link in shell["submodels"]])
        return {
            **self._located(shell, "AAS-3.0", "shells"),
            **asset,
            "displayName": shell["displayName"],
            "submodelDescriptors": [self._of_submodel(submodel) for submodel in submodels],
        }

    def _shell(self, request: Request) -> Json:
        return stored(self._home, SHELL, queries.decoded(request.path_params["shell"]))[1]

    def _in_shell(self, request: Request) -> list[Json]:
        return list(self._of_shell(self._shell(request))["submodelDescriptors"])

    def _listing(self, request: Request, kind: Kind, show: Callable[[Json], Any], **filters: Any) -> Response:
        return queries.page(
            request,
            lambda start: (
                (number, [json.dumps(show(json.loads(text)))])
                for number, text in shelf.documents(self._home, kind, start, **filters)
            ),
        )

    def _shells(self, request: Request) -> Response:
        """Every release is a type, and none has an asset type."""
        kind = queries.choice(request, "assetKind", "Type", "Instance", "NotApplicable")
        if kind != "Type" or "assetType" in request.query_params:
            return queries.page_of(request, ())
        return self._listing(request, SHELL, self._of_shell)

    def _one_in_shell(self, request: Request) -> Response:
        wanted = queries.decoded(request.path_params["submodel"])
        for descriptor in self._in_shell(request):
            if descriptor["id"] == wanted:
                return JSONResponse(descriptor)
        raise downloads.not_published()

    def _submodel(self, request: Request) -> Response:
        _, submodel = stored(self._home, SUBMODEL, queries.decoded(request.path_params["submodel"]))
        return JSONResponse(self._of_submodel(submodel))

    def _lookup(self, request: Request) -> Response:
        return self._listing(request, SHELL, lambda shell: shell["id"], asset_ids=queries.asset_ids(request))

    def _asset_links(self, request: Request) -> Response:
        asset = self._shell(request)["assetInformation"]
        return JSONResponse(
            [{"name": "globalAssetId", "value": asset["globalAssetId"]}, *asset["specificAssetIds"]]
        )
