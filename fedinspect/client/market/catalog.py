"""Reads offers and releases from any AAS repository, by the standard API alone."""

import json
import re
import ssl
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import httpx

from fedinspect.aas.names import API_PATH, FEDERATION, Json, file_element, in_url, meaning_of, submodel_id
from fedinspect.aas.offers import Offer
from fedinspect.aas.other_models import DATASET, NAMEPLATE, OtherModel
from fedinspect.aas.publishers import PUBLISHER_PATH, Publisher
from fedinspect.errors import UserError
from fedinspect.federation.signing import fingerprint, from_text, is_signed
from fedinspect.hosts import is_loopback
from fedinspect.progress import log, progress_bar
from fedinspect.web.outbound import UntrustedError, address, body_of, client, reaching, trusting

_LARGEST_PAGE = 64 << 20
_MOST_PAGES = 1000
_FAULTS = (ValueError, TypeError, LookupError, AttributeError, RecursionError)

Entry = TypeVar("Entry")


class _StatusError(UserError):
    def __init__(self, url: str, code: int) -> None:
        super().__init__(f"{url} answered {code}. Check the address, or try again later.")
        self.code = code


class Catalog:
    """`publisher` is a pinned fingerprint. The token goes along only with requests for files."""

    def __init__(
        self, url: str, *, publisher: str | None = None, token: str | None = None, ca: Path | None = None
    ) -> None:
        self.url = self._base = address(url)
        parts = httpx.URL(self.url)
        self._origin = f"{parts.scheme}://{parts.netloc.decode()}"
        self._publisher, self._token, self._has_ca = publisher, token and token.strip(), ca is not None
        if self._token and not re.fullmatch(r"[!-~]+", self._token):
            raise UserError("The token holds characters that no token has. Copy it again.")
        if token and parts.scheme == "http" and not is_loopback(parts.host):
            raise UserError(f"A token would travel unencrypted to {self.url}. Use its https address.")
        self._http = client(self.url, trusting(ca))

    def close(self) -> None:
        self._http.close()

    def offers(self) -> list[Offer]:
        try:
            return self._offers()
        except UntrustedError:
            if self._has_ca or not (tls := self._own_authority()):
                raise
        self._http.close()
        self._http = client(self.url, tls)
        return self._offers()

    def _introduction(self) -> Publisher:
        return Publisher.model_validate_json(self._get(self._origin + PUBLISHER_PATH, 1 << 16))

    def _own_authority(self) -> ssl.SSLContext | None:
        """A coordinator with a CA of its own signs it with the publisher's key."""
        self._http.close()
        self._http = client(self.url, False)
        try:
            said = self._introduction()
            authority = said.authority
            if not authority or not is_signed(
                said.key, "authority", authority.text.encode(), authority.signature
            ):
                return None
            tls = ssl.create_default_context(cadata=from_text(authority.text))
        except (_StatusError, ValueError, TypeError, ssl.SSLError):
            return None
        finally:
            self._http.close()
        found = fingerprint(said.key)
        if not self._publisher:
            log.warning(
                "Unverified: %s says that its fingerprint is %s. Ask its operator.", self._origin, found
            )
        elif found != self._publisher:
            raise UserError(
                f"Refused {self._origin}: its fingerprint is {found}, and the pinned one {self._publisher}. "
                "If it only passes that publisher's releases on, give its CA with --ca."
            )
        return tls

    def _offers(self) -> list[Offer]:
        """A repository may be at the address or below it."""
        refusal = None
        for base in dict.fromkeys((self.url, self.url + API_PATH, self._origin + API_PATH)):
            self._base = base
            try:
                return _readable(Offer.of, self._submodels(FEDERATION))
            except _StatusError as error:
                refusal = refusal if error.code == httpx.codes.NOT_FOUND else error
            except ValueError:
                continue
        raise refusal or UserError(
            f"{self.url} is not an AAS repository. Give the address below which it has /submodels."
        )

    def other_models(self, offers: Iterable[Offer]) -> list[OtherModel]:
        """Return the models beside those that `offers` has found. A coordinator has none."""
        with suppress(UserError, ValueError):
            self._introduction()
            return []
        ours = {submodel_id(offer.release, "AIModelNameplate") for offer in offers}
        try:
            nameplates = [found for found in self._submodels(NAMEPLATE) if found["id"] not in ours]
            datasets = {found["id"]: found for found in self._submodels(DATASET)} if nameplates else {}
        except (_StatusError, ValueError):
            log.warning("%s does not list its other makers' models.", self.url)
            return []
        return _readable(lambda nameplate: OtherModel.of(nameplate, datasets), nameplates)

    def _submodels(self, meaning: str) -> list[Json]:
        """A repository may read the filter in its own way, or not at all."""

        def listed(query: Mapping[str, str]) -> list[Json]:
            return [found for found in self._pages(query) if _means(found, meaning)]

        with suppress(_StatusError, ValueError):
            if found := listed({"semanticId": in_url(meaning)}):
                return found
        return listed({})

    def _pages(self, query: Mapping[str, str]) -> Iterator[Any]:
        """Raises ValueError at what is not a page."""
        paging = {"limit": "200"}
        for _ in range(_MOST_PAGES):
            content = self._get(f"{self._base}/submodels", _LARGEST_PAGE, {**query, **paging})
            try:
                page = json.loads(content)
                submodels, cursor = list(page["result"]), (page.get("paging_metadata") or {}).get("cursor")
            except (TypeError, KeyError, AttributeError, RecursionError) as error:
                raise ValueError("not a page") from error
            yield from submodels
            if not (cursor and submodels) or cursor == paging.get("cursor"):
                return
            paging["cursor"] = cursor
        raise UserError(f"{self.url} has more than the limit of {_MOST_PAGES} pages.")

    def file(self, offer: Offer, name: str, most_bytes: int) -> bytes | None:
        """Return a file of a release, once `offers` has found the repository."""
        place = f"{self._base}/submodels/{in_url(offer.submodel)}/submodel-elements"
        headers = {"authorization": f"Bearer {self._token}"} if self._token else {}
        try:
            return self._get(
                f"{place}/Files.{file_element(name)}/attachment", most_bytes, headers=headers, name=name
            )
        except _StatusError as error:
            if error.code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
                cause = "The token is not valid for" if self._token else "A token is needed for"
                raise UserError(
                    f"{cause} '{offer.usecase}'. Ask the operator for one, and give it with --token."
                ) from error
            if error.code == httpx.codes.NOT_FOUND:
                return None
            raise

    def _get(
        self,
        url: str,
        most_bytes: int,
        query: Mapping[str, str] | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        name: str | None = None,
    ) -> bytes:
        with reaching(self.url), self._http.stream("GET", url, params=query, headers=headers) as answer:
            if not answer.is_success:
                raise _StatusError(self.url, answer.status_code)
            with progress_bar(f"Fetching {name or 'offers'}", most_bytes if name else None, "B") as bar:
                return body_of(answer, most_bytes, bar.update)


def _means(submodel: Any, meaning: str) -> bool:
    with suppress(*_FAULTS):
        return meaning_of(submodel) == meaning and isinstance(submodel["id"], str)
    return False


def _readable(read: Callable[[Json], Entry], submodels: Iterable[Json]) -> list[Entry]:
    """One faulty entry does not hide the others."""
    entries = []
    for submodel in submodels:
        try:
            entries.append(read(submodel))
        except _FAULTS:
            log.warning("Passed over a submodel that cannot be read: %r.", submodel["id"][:80])
    return entries
