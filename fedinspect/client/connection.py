"""The plant's line to the coordinator: outbound TLS, with every request signed."""

import secrets
import ssl
import time
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from fedinspect import __version__
from fedinspect.client.home import PlantHome
from fedinspect.errors import UserError
from fedinspect.federation.documents import MAX_DOCUMENT_BYTES, Document, Hello, Refusal, RefusedError
from fedinspect.federation.messages import PROTOCOL
from fedinspect.federation.signing import PlantKey, from_text
from fedinspect.hosts import is_loopback
from fedinspect.web.outbound import body_of

Answer = TypeVar("Answer", bound=BaseModel)

_TIMEOUT = httpx.Timeout(45, connect=10)
"""For silence, not for a whole transfer."""


class UnreachableError(UserError):
    """The coordinator, or something on the way to it, does not answer as it should."""


class _RefusalDocument(Document):
    refusal: Refusal
    message: str


@dataclass(frozen=True)
class Route:
    """Where the coordinator is, and whom to believe that it is."""

    url: str
    authority: str | None
    proxy: str | None = None
    extra_authorities: str | None = None
    """PEM certificates, such as that of a proxy which re-signs TLS."""

    @classmethod
    def of(cls, home: PlantHome) -> Self:
        _ = home.name
        return cls(*map(home.database.setting, ("url", "authority", "proxy", "extra_authorities")))

    def tls(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cadata=from_text(self.authority) if self.authority else None)
            if self.extra_authorities:
                context.load_verify_locations(cadata=self.extra_authorities)
        except (ssl.SSLError, ValueError, TypeError) as error:
            raise UserError("A CA certificate cannot be read. --ca takes a file in PEM format.") from error
        return context

    def chosen_proxy(self) -> str | None:
        """The plant's own choice, or else the system's, which is never used for loopback."""
        if self.proxy:
            return None if self.proxy == "none" else self.proxy
        host = httpx.URL(self.url).host
        found = (
            None
            if is_loopback(host) or urllib.request.proxy_bypass(host)
            else urllib.request.getproxies().get("https")
        )
        return found if not found or "://" in found else f"http://{found}"


class Connection:
    def __init__(self, route: Route, key: PlantKey) -> None:
        self.route, self.key = route, key
        self._session = secrets.token_hex(8)
        self.clock_offset = 0.0
        """The coordinator's time less this machine's."""
        try:
            self._http = httpx.Client(
                base_url=route.url,
                verify=route.tls(),
                proxy=route.chosen_proxy(),
                trust_env=False,
                timeout=_TIMEOUT,
                limits=httpx.Limits(keepalive_expiry=60),
                headers={"accept-encoding": "identity"},
            )
        except (ValueError, ImportError, httpx.InvalidURL) as error:
            raise UserError(
                "The proxy must be given as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT."
            ) from error

    @classmethod
    def of(cls, home: PlantHome) -> Self:
        return cls(Route.of(home), PlantKey(home.key_file))

    def now(self) -> float:
        return time.time() + self.clock_offset

    def hello(self) -> Hello:
        """Learn the coordinator's time, so that this machine's clock need not be right."""
        hello = self.document("/v1/hello", Hello)
        self.clock_offset = hello.time - time.time()
        return hello

    def greet(self) -> None:
        if (hello := self.hello()).protocol != PROTOCOL:
            raise UserError(
                f"The coordinator runs fedinspect {hello.software} (protocol {hello.protocol}), and this "
                f"plant {__version__} (protocol {PROTOCOL}). Install the coordinator's version."
            )

    def document(self, path: str, kind: type[Answer], sending: BaseModel | None = None) -> Answer:
        body = sending.model_dump_json().encode() if sending else None
        try:
            return kind.model_validate_json(self.request(path, body))
        except ValidationError as error:
            raise UnreachableError(
                f"{self.route.url} does not answer like a coordinator. Run 'fedinspect client doctor'."
            ) from error

    def request(
        self,
        path: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        most_bytes: int = MAX_DOCUMENT_BYTES,
    ) -> bytes:
        """POST a body or, with none, GET; and return an answer of limited size."""
        method = "GET" if body is None else "POST"
        signed = self.key.headers(method, path, body or b"", now=self.now(), session=self._session)
        try:
            with self._http.stream(
                method, path, content=body, headers={**signed, **(headers or {})}
            ) as response:
                content = body_of(response, most_bytes if response.is_success else MAX_DOCUMENT_BYTES)
        except httpx.TransportError as error:
            raise UnreachableError(
                f"{self.route.url} cannot be reached: {error or type(error).__name__}. 'fedinspect client "
                "doctor' finds the cause."
            ) from error
        if response.is_success:
            return content
        try:
            refused = _RefusalDocument.model_validate_json(content)
        except ValidationError as error:
            raise UnreachableError(
                f"{self.route.url}, or a proxy before it, answered {response.status_code}."
            ) from error
        raise RefusedError(refused.refusal, "".join(filter(str.isprintable, refused.message[:300])))

    def close(self) -> None:
        self._http.close()
