"""The catalog for people to browse."""

from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response

from fedinspect.aas import names
from fedinspect.aas.offers import Offer, newest
from fedinspect.aas.views import value_only
from fedinspect.federation.signing import fingerprint
from fedinspect.pages import page_templates
from fedinspect.server.catalog import downloads, shelf
from fedinspect.server.catalog.repository import stored
from fedinspect.server.home import CoordinatorHome
from fedinspect.usecase import name_key
from fedinspect.web.html import page_response

_A_PAGE = 30


def _mentions(offer: Offer, words: str) -> bool:
    text = name_key(" ".join((offer.usecase, offer.description, *offer.classes, *offer.features)))
    return all(name_key(word) in text for word in words.split())


class CatalogPages:
    def __init__(self, home: CoordinatorHome) -> None:
        self._home, self._templates = home, page_templates(__package__)

    def _render(self, page: str, **content: Any) -> Response:
        return page_response(
            self._templates.get_template(f"{page}.html"),
            url=shelf.address(self._home),
            publisher=fingerprint(self._home.signer.public),
            names=names,
            **content,
        )

    def index(self, request: Request) -> Response:
        words, task = request.query_params.get("q", "")[:200], request.query_params.get("task", "")
        after = request.query_params.get("after", "")
        offers = shelf.offers(self._home)
        found = [offer for offer in newest(offers) if task in ("", offer.task) and _mentions(offer, words)]
        rest = [offer for offer in found if offer.usecase > after]
        more = len(rest) > _A_PAGE and urlencode(
            {"q": words, "task": task, "after": rest[_A_PAGE - 1].usecase}
        )
        return self._render(
            "index",
            offers={offer: offers[offer] for offer in rest[:_A_PAGE]},
            count=len(found),
            tasks=sorted({offer.task for offer in offers}),
            words=words,
            task=task,
            more=more,
        )

    def release(self, request: Request) -> Response:
        name = request.path_params["release"]
        offer = next((offer for offer in shelf.offers(self._home, name) if offer.release == name), None)
        if not offer:
            raise downloads.not_published()
        card, federation = (
            value_only(stored(self._home, shelf.SUBMODEL, names.submodel_id(name, submodel))[1])
            for submodel in ("ModelCard", "Federation")
        )
        by_class: dict[str, dict[str, float]] = {}
        for entry in card.get("MetricsByClass", ()):
            by_class.setdefault(entry.get("Class", ""), {})[entry.get("Metric", "")] = entry["Value"]
        siblings = shelf.offers(self._home, offer.usecase)
        return self._render(
            "release",
            offer=offer,
            is_open=siblings.get(offer),
            siblings=list(siblings)[:_A_PAGE],
            card=card,
            federation=federation,
            by_class=by_class,
        )
