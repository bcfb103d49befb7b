"""No connector or clearing house runs here: what they would get is held against their published schemas."""

import copy
import json
import ssl
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import jsonschema
import pyshacl
import pytest
import rdflib
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, utils
from referencing import Registry, Resource

from fedinspect.aas import dataspace
from fedinspect.api import UserError, catalog
from fedinspect.federation.signing import from_text
from tests.rig.federation import command
from tests.rig.releases import STANDARDS, light_release, needs_standards

pytestmark = needs_standards
SCHEMAS = {
    "assets": "asset",
    "policydefinitions": "policy-definition",
    "contractdefinitions": "contract-definition",
}
GX, SH = rdflib.Namespace("https://w3id.org/gaia-x/2511#"), rdflib.SH


@cache
def validator(name):
    schemas = {file: json.loads(file.read_text()) for file in STANDARDS.rglob("*-schema.json")}
    registry = Registry().with_resources((s["$id"], Resource.from_contents(s)) for s in schemas.values())
    (schema,) = (schema for file, schema in schemas.items() if file.name == f"{name}-schema.json")
    return jsonschema.Draft201909Validator(schema, registry=registry)


@pytest.fixture(scope="module")
def http(idle):
    tls = ssl.create_default_context(cafile=idle.home.folder / "keys" / "authority.crt")
    with httpx.Client(
        base_url=idle.home.database.setting("url"), verify=tls, trust_env=False, timeout=60
    ) as client:
        yield client


@pytest.fixture(scope="module")
def offer(idle):
    return catalog.publish(idle.home, light_release(idle.folder))


@pytest.fixture
def connector():
    """Answers as the management API does: 409 for an id that it has, and 400 for what breaks its schema."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            document = json.loads(self.rfile.read(int(self.headers["content-length"])))
            collection, _, identifier = self.path.removeprefix("/management/v4/").partition("/")
            key, is_new = (collection, document["@id"]), self.command == "POST"
            if self.headers["x-api-key"] != "secret":
                return 401
            if collection not in SCHEMAS or bool(identifier) != (
                not is_new and collection == "policydefinitions"
            ):
                return 404
            if not validator(SCHEMAS[collection]).is_valid(document):
                return 400
            if is_new == (key in server.held):
                return 409 if is_new else 404
            server.held[key] = document
            return 200 if is_new else 204

        def do_POST(self):
            self.send_response(self.answer())
            self.end_headers()

        do_PUT = do_POST  # noqa: N815

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.held, server.url = {}, f"http://127.0.0.1:{server.server_port}/management"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_dataspace_catalog_keeps_the_protocols_schemas(http, offer):
    versions = http.get("/.well-known/dspace-version").json()
    validator("protocol-version").validate(versions)
    base = versions["protocolVersions"][0]["path"] + "/catalog"
    request = json.loads(
        (STANDARDS / "dataspace-protocol/catalog/example/catalog-request-message.json").read_text()
    )
    whole = http.post(f"{base}/request", json=request).json()
    validator("catalog").validate(whole)
    validator("catalog").validate(dataspace.catalog({}, "https://fl.example.com"))
    (dataset,) = whole["dataset"]
    assert dataset["dct:title"] == offer.release
    validator("dataset").validate(http.get(f"{base}/datasets/{dataset['@id']}").json())
    for key in ("hasPolicy", "distribution"):
        assert not validator("catalog").is_valid(
            whole | {"dataset": [{k: v for k, v in dataset.items() if k != key}]}
        )
    for refused in (
        http.get(f"{base}/datasets/steel"),
        http.post(f"{base}/request", json=request | {"filter": ["x"]}),
        http.post(f"{base}/request", content=b"[]"),
    ):
        assert refused.is_client_error
        validator("catalog-error").validate(refused.json())


def test_offer_is_registered_with_a_connector_and_again(idle, offer, connector):
    arguments = (
        "server",
        "offer",
        "steel",
        "--edc",
        connector.url,
        "--api-key",
        "secret",
        "--home",
        idle.root,
    )
    assert command(*arguments).stdout.count("created") == 3
    first = copy.deepcopy(connector.held)
    assert command(*arguments).stdout.count("updated") == 3
    assert connector.held == first
    asset, policy, contract = first.values()
    assert (contract["assetsSelector"][0]["operandRight"], contract["contractPolicyId"]) == (
        asset["@id"],
        policy["@id"],
    )
    assert asset["dataAddress"]["baseUrl"].endswith(f"/catalog/packages/{offer.release}.aasx")
    for name, document, key in zip(
        SCHEMAS.values(), first.values(), ("properties", "policy", "accessPolicyId"), strict=True
    ):
        assert not validator(name).is_valid({k: v for k, v in document.items() if k != key})
    for url, key, remedy in (
        (connector.url, "wrong", "--api-key"),
        (connector.url + "/x", "secret", "management API"),
    ):
        with pytest.raises(UserError, match=remedy):
            catalog.register_offer(idle.home, "steel", url, api_key=key)


def test_credential_is_signed_and_has_gaia_x_shape(idle, http, offer, tmp_path):
    (tmp_path / "terms.txt").write_text("Use it well.")
    command(
        "server", "credential", "steel", "--provider", "Example", "--country", "de", "--vat-id", "DE1",
        "--terms", tmp_path / "terms.txt", "--terms-url", "https://example.com/terms.txt",
        "--out", tmp_path / "a.jwt", "--home", idle.root,
    )  # fmt: skip
    header, payload, signature = (tmp_path / "a.jwt").read_text().split(".")
    (method,) = http.get("/.well-known/did.json").json()["verificationMethod"]
    assert method["id"] == json.loads(from_text(header))["kid"]
    x, y = (int.from_bytes(from_text(method["publicKeyJwk"][axis])) for axis in "xy")
    key, raw = ec.EllipticCurvePublicNumbers(x, y, ec.SECP256R1()).public_key(), from_text(signature)
    der = utils.encode_dss_signature(int.from_bytes(raw[:32]), int.from_bytes(raw[32:]))
    key.verify(der, f"{header}.{payload}".encode(), ec.ECDSA(hashes.SHA256()))
    with pytest.raises(InvalidSignature):
        key.verify(der, f"{header}.{payload}A".encode(), ec.ECDSA(hashes.SHA256()))

    credential = json.loads(from_text(payload))
    shapes = rdflib.Graph().parse(STANDARDS / "gaia-x" / "shapes.ttl")

    def conforms(subject):
        graph = rdflib.Graph().parse(data=subject | {"@context": credential["@context"][1]}, format="json-ld")
        # In a wrong namespace, all would pass unchecked.
        types = set(graph.objects(None, rdflib.RDF.type))
        assert GX.ServiceOffering in types <= set(shapes.objects(None, SH.targetClass))
        return pyshacl.validate(graph, shacl_graph=shapes)

    subject = credential["credentialSubject"]
    valid, _, report = conforms(subject)
    assert valid, report
    broken = {key: value for key, value in subject.items() if key != "gx:providedBy"} | {"gx:colour": "red"}
    valid, _, report = conforms(broken)
    assert (valid, "providedBy" in report, "colour" in report) == (False, True, True)
