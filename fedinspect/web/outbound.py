"""HTTP to a service that the user has named, and to no other host."""

import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from fedinspect.errors import UserError
from fedinspect.hosts import is_loopback


class UntrustedError(UserError):
    """The server's certificate does not verify."""


def address(text: str) -> str:
    """Return a base address without its last slash. With no scheme, it is https."""
    text = text.strip()
    try:
        url = httpx.URL(text if "://" in text else f"https://{text}")
        url.host.encode("idna")  # as the resolver will
    except (httpx.InvalidURL, UnicodeError):
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or (url.port or 0) >> 16:
        raise UserError(f"'{text}' is not an address such as https://fl.example.com:8443.")
    return str(url.copy_with(query=None, fragment=None)).rstrip("/")


def trusting(ca: Path | None) -> ssl.SSLContext:
    """Return a context that trusts this CA or, with none, the system's."""
    try:
        return ssl.create_default_context(cafile=ca)
    except ssl.SSLError as error:
        raise UserError(
            f"{ca} holds no certificate in PEM format. Export it as 'Base-64 encoded X.509'."
        ) from error


def client(url: str, tls: ssl.SSLContext | bool) -> httpx.Client:
    """Uses the system's proxy, except for loopback. Follows no redirect."""
    return httpx.Client(
        verify=tls,
        trust_env=not is_loopback(httpx.URL(url).host),
        timeout=httpx.Timeout(45, connect=10),
        headers={"accept-encoding": "identity"},
    )


def body_of(
    answer: httpx.Response, most_bytes: int, advance: Callable[[int], object] = lambda _: None
) -> bytes:
    """Read a streamed answer as it was sent, and stop at the limit. `advance` hears of each piece's size."""
    pieces, size = [], 0
    for piece in answer.iter_raw():
        if (size := size + len(piece)) > most_bytes:
            raise UserError(f"Refused an answer of {answer.url.host} that is larger than {most_bytes} bytes.")
        pieces.append(piece)
        advance(len(piece))
    return b"".join(pieces)


@contextmanager
def reaching(url: str) -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = str(error).rstrip(".") or type(error).__name__
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            raise UntrustedError(
                f"The certificate of {url} does not verify: {cause}. Give its CA with --ca."
            ) from error
        raise UserError(f"{url} cannot be reached: {cause}. Check the address.") from error
