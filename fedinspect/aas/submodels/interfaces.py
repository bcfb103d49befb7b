"""IDTA's Asset Interfaces Description (02017): the REST interface of the service that runs a release."""

from basyx.aas import model
from basyx.aas.model.datatypes import AnyURI

from fedinspect.aas.names import IDTA
from fedinspect.aas.subject import Subject
from fedinspect.aas.submodels.elements import Element, group, link, pointing_to, sequence, submodel, value

_NAME = "AssetInterfacesDescription"
_AID = f"{IDTA}/{_NAME}/1/0"
_WOT = "https://www.w3.org/2019/wot"
_CONTENT_TYPE = f"{_WOT}/hypermedia#forContentType"
_INTERFACE = "InterfaceHTTP"


def _scheme(name: str, kind: str) -> Element:
    return group(
        f"{name}_sc", f"{_WOT}/security#{kind}", value("scheme", f"{_WOT}/security#SecurityScheme", name)
    )


def _security(subject: Subject, scheme: str) -> Element:
    target = pointing_to(
        subject.name, _NAME, _INTERFACE, "EndpointMetadata", "securityDefinitions", f"{scheme}_sc"
    )
    return sequence("security", f"{_WOT}/td#hasSecurityConfiguration", [link(None, None, target)])


def _affordance(
    subject: Subject, name: str, title: str, request: str, *, media: str | None = None, scheme: str = "bearer"
) -> Element:
    method, path = request.split()
    # The template's id for a property lacks an "s". For an action it has none, so the Web of Things' is used.
    meaning = (
        f"{IDTA}/AssetInterfaceDescription/1/0/PropertyDefinition"
        if method == "GET"
        else f"{_WOT}/td#hasActionAffordance"
    )
    return group(
        name,
        meaning,
        value("title", f"{_WOT}/td#title", title),
        group(
            "forms",
            f"{_WOT}/td#hasForm",
            value("href", f"{_WOT}/hypermedia#hasTarget", path),
            value("contentType", _CONTENT_TYPE, media),
            _security(subject, scheme),
            value("htv_methodName", "https://www.w3.org/2011/http#methodName", method),
        ),
    )


def interfaces(subject: Subject) -> model.Submodel:
    """Describes the service as a container runs it. On loopback it needs neither TLS nor a token."""
    part = "application/octet-stream" if subject.kind.takes_images else "application/json"
    return submodel(
        subject.name,
        _NAME,
        f"{_AID}/Submodel",
        group(
            _INTERFACE,
            f"{_AID}/Interface",
            value("title", f"{_WOT}/td#title", f"Inspection service for {subject.usecase['id']}"),
            value("created", "http://purl.org/dc/terms/created", subject.created),
            group(
                "EndpointMetadata",
                f"{_AID}/EndpointMetadata",
                value("base", f"{_WOT}/td#baseURI", AnyURI("https://localhost:8080")),
                value("contentType", _CONTENT_TYPE, "application/json"),
                _security(subject, "bearer"),
                group(
                    "securityDefinitions",
                    f"{_WOT}/td#definesSecurityScheme",
                    _scheme("nosec", "NoSecurityScheme"),
                    _scheme("bearer", "BearerSecurityScheme"),
                ),
            ),
            group(
                "InteractionMetadata",
                f"{_AID}/InteractionMetadata",
                group(
                    "properties",
                    f"{_WOT}/td#PropertyAffordance",
                    _affordance(subject, "health", "Whether it can inspect", "GET /health", scheme="nosec"),
                    _affordance(subject, "stations", "The release in use", "GET /v1/stations"),
                    _affordance(subject, "openapi", "The whole interface", "GET /openapi.json"),
                ),
                group(
                    "actions",
                    f"{_WOT}/td#ActionAffordance",
                    _affordance(subject, "inspect", "Judge one part", "POST /v1/inspect", media=part),
                    _affordance(subject, "label", "Report a part's true result", "POST /v1/labels"),
                ),
            ),
        ),
    )
