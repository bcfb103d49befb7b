"""What a running coordinator refuses."""

import ssl
import time
from datetime import timedelta

import httpx
import psutil
import pytest
from flwr.proto import fleet_pb2, message_pb2

from fedinspect.client import membership
from fedinspect.client.connection import Connection, Route
from fedinspect.errors import UserError
from fedinspect.federation.documents import RefusedError
from fedinspect.federation.flower.node import FleetNode
from fedinspect.federation.flower.objects import MAX_CHUNKS, MAX_REQUEST_BYTES
from fedinspect.federation.signing import PlantKey, to_text
from fedinspect.server import enrolment
from fedinspect.web import certificates
from fedinspect.web.certificates import Authority
from tests.rig.federation import Federation, until


def refusal(connection, path, body=None):
    with pytest.raises(RefusedError) as refused:
        connection.request(path, body)
    return refused.value.refusal


@pytest.fixture(scope="module")
def member(idle):
    return Connection.of(idle.join("member"))


def test_unknown_and_revoked_keys_are_refused(idle, member, tmp_path):
    stranger, former = (
        Connection(member.route, PlantKey.create(tmp_path / "key")),
        Connection.of(idle.join("former")),
    )
    assert refusal(former, "/v1/usecases/none") == "not-found"
    enrolment.revoke(idle.home, "former")
    for path, body in (
        ("/v1/check-in", b"{}"),
        ("/v1/fleet/activate-node", b""),
        ("/v1/releases/toy/1/manifest.json", None),
    ):
        assert (refusal(stranger, path, body), refusal(former, path, body)) == ("unknown", "revoked")
    assert membership.check_in(idle.plant("former"), Connection.of(idle.join("former")), running=False)
    assert refusal(former, "/v1/check-in", b"{}") == "revoked"


def test_request_that_was_changed_or_is_old_is_refused(member):
    def answer(signed_body, age):
        headers = member.key.headers("POST", "/v1/check-in", signed_body, now=time.time() - age, session="s")
        return httpx.post(
            f"{member.route.url}/v1/check-in",
            content=b"{}",
            headers=headers,
            verify=member.route.tls(),
            trust_env=False,
        ).json()

    assert [answer(*case)["refusal"] for case in ((b"{}", 0), (b"{ }", 0), (b"{}", 400))] == [
        "malformed",
        "signature",
        "signature",
    ]


def test_invite_works_once_and_expires(idle):
    invite = idle.invite("once")
    membership.join(idle.plant("once"), "\n".join([invite[:70], invite[70:]]))
    with pytest.raises(UserError, match="used already"):
        membership.join(idle.plant("twice"), invite)
    with pytest.raises(UserError, match="out of date"):
        membership.join(idle.plant("late"), enrolment.invite(idle.home, "late", hours=1e-9))
    with pytest.raises(UserError, match="not a whole invite"):
        membership.join(idle.plant("late"), invite[:-20])
    with pytest.raises(UserError, match="belongs to the plant 'once'"):
        membership.join(idle.plant("once"), idle.invite("neighbour"))
    with pytest.raises(UserError, match="enrolled already"):
        idle.invite("once")


def test_coordinator_with_another_ca_never_sees_the_invite(idle, tmp_path):
    with pytest.raises(UserError, match="not from the CA in the invite"):
        idle.join("wary", authority=to_text(Authority(tmp_path).certificate))
    assert idle.home.database.row("SELECT used_by FROM invites WHERE plant = 'wary'") == {"used_by": None}


@pytest.mark.parametrize(
    "path",
    [
        "/v1/control/start-run", "/v1/control/register-node", "/v1/runtime/acquire-task", "/v1/fleet/get-fab",
        "/v1/fleet/register-node", "/v1/fleet/..%2Fcontrol%2Flist-nodes", "/docs", "/metrics",
    ],
)  # fmt: skip
def test_flowers_other_routes_do_not_pass_the_gateway(member, path):
    with pytest.raises(UserError, match="answered 404"):
        member.request(path, b"")


def test_superlink_listens_on_loopback_only_and_answers_nobody_else(idle):
    (listener,) = [c.laddr for c in idle.superlink().net_connections() if c.status == psutil.CONN_LISTEN]
    assert listener.ip == "127.0.0.1"
    assert (
        httpx.post(f"http://127.0.0.1:{listener.port}/v1/control/list-nodes", trust_env=False).status_code
        == 403
    )


def test_oversized_forged_and_unasked_messages_are_refused(member):
    node = FleetNode(member.request, member.key.private, member.now)._node

    def reply(chunks=1, **metadata):
        tree = message_pb2.ObjectTree(object_id="r", children=[{"object_id": str(n)} for n in range(chunks)])
        metadata = {
            "message_id": "r",
            "src_node_id": node.node_id,
            "dst_node_id": 1,
            "reply_to_message_id": "x",
        } | metadata
        request = fleet_pb2.PushMessagesRequest(
            node=node, messages_list=[{"metadata": metadata}], message_object_trees=[tree]
        )
        return refusal(member, "/v1/fleet/push-messages", request.SerializeToString())

    assert reply(chunks=MAX_CHUNKS + 1) == "too-large"
    assert reply(src_node_id=1, dst_node_id=77, reply_to_message_id="") == "malformed"
    assert reply() == "too-late"
    assert refusal(member, "/v1/fleet/push-messages", b"\xff\xff") == "malformed"
    assert refusal(member, "/v1/fleet/push-object", bytes(MAX_REQUEST_BYTES + 1)) == "too-large"
    assert refusal(member, "/v1/check-in", bytes(40_000)) == "too-large"


def test_guessing_invites_is_slowed_but_plants_at_that_address_are_not(federation, tmp_path):
    plant = federation.join("a")
    guesser = Connection(Route.of(plant), PlantKey.create(tmp_path / "key"))
    assert {refusal(guesser, "/v1/enrol", b'{"token": "guess"}') for _ in range(45)} == {"invite", "too-fast"}
    assert membership.check_in(plant, Connection.of(plant), running=False)


def served_certificate(federation):
    return ssl.get_server_certificate(("127.0.0.1", federation.home.database.setting("port")))


def test_certificate_renews_while_serving_and_plants_need_do_nothing(idle, member, monkeypatch):
    before = served_certificate(idle)
    monkeypatch.setattr(certificates, "CERTIFICATE_LIFE", timedelta(days=1))
    (idle.home.folder / "keys/gateway.pem").unlink()
    running_out = Authority(idle.home.folder / "keys").server_file(["localhost"]).read_text()
    renewed = until(lambda: (now := served_certificate(idle)) != before and now)
    assert renewed not in running_out
    assert Connection(member.route, member.key).hello()


def test_operators_own_certificate_is_used_and_reloaded(tmp_path):
    company = Authority(tmp_path / "company")
    (tmp_path / "ca.pem").write_text(ssl.DER_cert_to_PEM_cert(company.certificate))
    file = company.server_file(["first.example"])
    with Federation(
        tmp_path, patience=3, server_options=("--cert", file, "--ca", tmp_path / "ca.pem")
    ) as federation:
        assert served_certificate(federation) in file.read_text()
        company.server_file(["second.example"])
        until(lambda: served_certificate(federation) in file.read_text())
        federation.kill("coordinator")
        federation.server_options = ()
        federation.start_coordinator()
        assert served_certificate(federation) in file.read_text()
        assert federation.join("a").name == "a"
