"""The stations file."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationError, ValidationInfo, field_validator, model_validator

from fedinspect.errors import NewerFormatError, UserError
from fedinspect.hosts import is_loopback
from fedinspect.shared_models.release import Release
from fedinspect.usecase import ClassName, Name, Settings, as_meant, as_name, explain, read_yaml

MAX_VIEWS = 64
_ENDPOINT = re.compile(r"https?://", re.IGNORECASE)
_CAMERA = re.compile(r"(rtsps?|https?)://.+|\d{1,2}|/dev/(video|v4l/).+", re.IGNORECASE)


def _from_the_file(path: Path, info: ValidationInfo) -> Path:
    """Links stay links: one may be pointed at a new release later."""
    return Path(info.context or "", path.expanduser()).absolute()


Place = Annotated[Path, AfterValidator(_from_the_file)]
Port = Annotated[int, Field(ge=0, le=65535)]


class Conformity(Settings):
    parts: str = Field(min_length=1)
    """A table of parts lists, or a URL with `{unit}` in it."""
    gallery: Place | None = None
    views: dict[ClassName, Annotated[list[ClassName], Field(min_length=1)]] = Field(
        default_factory=dict, max_length=MAX_VIEWS
    )
    """The classes that each fixed camera shows."""
    token_file: Place | None = None
    ca: Place | None = None

    @field_validator("parts")
    @classmethod
    def _table_or_url(cls, parts: str, info: ValidationInfo) -> str:
        if "://" not in parts:
            return str(_from_the_file(Path(parts), info))
        url = urlsplit(parts)
        if not (
            _ENDPOINT.match(parts) and url.hostname and url.port != 0 and "{unit}" in url.path + url.query
        ):
            raise ValueError("a URL is like https://mes.example.com/units/{unit}")
        if "{" in url.netloc or "@" in url.netloc:
            raise ValueError("'{unit}' may not be in the host's name, and a secret goes into 'token_file'")
        return parts

    @model_validator(mode="after")
    def _token_stays_secret(self) -> Self:
        url = urlsplit(self.parts)
        if self.token_file and url.scheme != "https" and not is_loopback(url.hostname or ""):
            raise ValueError("'token_file' needs an https:// URL as 'parts'")
        return self

    @property
    def has_endpoint(self) -> bool:
        return bool(_ENDPOINT.match(self.parts))


class StationSettings(Settings):
    release: Place | None = None
    usecase: Name | None = None
    """In place of `release`: follow what the federation releases for this use case."""
    source: str | None = Field(None, min_length=1)
    """A folder, a video file, or a camera's URL or number."""
    threshold: float | None = None
    deadline: float = Field(5, gt=0, le=600)
    queue: int = Field(16, ge=1, le=64)
    lab_budget: float = Field(0.1, ge=0, le=1)
    every: float = Field(1, ge=0, le=86_400)
    """Seconds between a camera's or video's inspected frames."""
    trigger: Literal["timer", "plc"] = "timer"
    settle: float | None = Field(None, ge=0.01, le=600)
    """Seconds for which each file must not have changed. Else only a file that may not be whole waits."""
    conformity: Conformity | None = None

    @field_validator("source")
    @classmethod
    def _whole_path(cls, source: str | None, info: ValidationInfo) -> str | None:
        if source is None or _CAMERA.fullmatch(source):
            return source
        if "://" in source:
            raise ValueError("a camera's URL starts with rtsp:// or http://; mount a share as a folder")
        return str(_from_the_file(Path(source), info))

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.release is None) == (self.usecase is None):
            raise ValueError("give either 'release', a folder, or 'usecase', an id in your federation")
        if self.trigger == "plc" and not self.has_camera:
            raise ValueError("'trigger: plc' needs a camera as the source")
        if self.conformity and (self.source or self.threshold is not None):
            raise ValueError(
                "a station with 'conformity' takes no 'source' or 'threshold'; send it a unit's views"
            )
        return self

    @property
    def has_camera(self) -> bool:
        return bool(self.source and _CAMERA.fullmatch(self.source))

    def public(self) -> dict[str, Any]:
        """Return the settings without the password that a camera's URL may hold, before or after its host."""
        source = re.sub(r"(?<=://).*@|\?.*", "", self.source or "") if self.has_camera else self.source
        stated: dict[str, Any] = self.model_dump(mode="json") | {"source": source}
        if self.conformity and self.conformity.has_endpoint:
            stated["conformity"]["parts"] = self.conformity.parts.partition("?")[0]
        return stated


class Keeping(Settings):
    days: float = Field(90, gt=0)
    gigabytes: float = Field(10, gt=0)


class Certificate(Settings):
    certificate: Place
    key: Place | None = None


class Broker(Settings):
    url: str
    topic: str = Field("fedinspect", pattern=r"^[^#+$\p{C}][^#+\p{C}]*$", max_length=200)
    user: str | None = None
    password_file: Place | None = None
    ca: Place | None = None
    client: Certificate | None = None

    @model_validator(mode="after")
    def _protected_off_loopback(self) -> Self:
        url = urlsplit(self.url)
        if url.scheme not in ("mqtt", "mqtts") or not url.hostname or url.username or url.port == 0:
            raise ValueError("the url is mqtt://HOST:PORT or mqtts://HOST:PORT")
        proves_itself = self.client or (self.user and self.password_file)
        if not is_loopback(url.hostname) and not (url.scheme == "mqtts" and proves_itself):
            raise ValueError(
                "a broker on another machine needs mqtts://, and 'user' with 'password_file', or 'client'"
            )
        return self


class LineSettings(Settings):
    format: Literal[1] = 1
    host: str = "127.0.0.1"
    port: Port = 8080
    grpc_port: Port | None = None
    opcua_port: Port | None = None
    secure: bool = False
    """Ask for TLS and tokens on loopback too."""
    tls: Certificate | None = None
    updates: Literal["approved", "automatic"] = "approved"
    keep: Keeping = Keeping()
    mqtt: Broker | None = None
    stations: dict[Name, StationSettings] = Field(default_factory=dict, max_length=64)
    """With none, each use case of the plant's federation has a station of its name."""

    @model_validator(mode="after")
    def _plc_can_reach_it(self) -> Self:
        if self.opcua_port is None and any(station.trigger == "plc" for station in self.stations.values()):
            raise ValueError("'trigger: plc' needs 'opcua_port'")
        return self

    @property
    def is_secured(self) -> bool:
        return self.secure or self.tls is not None or not is_loopback(self.host)


def load_line(source: Path | None, **changes: object) -> LineSettings:
    """Read a stations file, or give a release one station. `changes` that are not None come first."""
    content: dict[str, Any] = {}
    if source and source.is_file():
        content = as_meant(read_yaml(source), LineSettings, source)
        if content.pop("format", "1") != "1":
            raise NewerFormatError(source)
        if not content.get("stations"):
            raise UserError(f"{source} names no stations. Give a release's folder, or a stations file.")
    elif source:
        name = as_name(str(Release.open(source).manifest.usecase.get("id")))
        content = {"stations": {name: {"release": source.absolute()}}}
    content |= {name: value for name, value in changes.items() if value is not None}
    try:
        return LineSettings.model_validate(content, context=source and source.parent)
    except ValidationError as error:
        raise explain(error, source or "The command") from error
