import socket
import time

import pytest

from fedinspect import home
from fedinspect.client import connection, membership
from fedinspect.client.doctor import examine
from fedinspect.client.releases import current_release
from fedinspect.errors import UserError
from fedinspect.federation.signing import to_text
from fedinspect.server import enrolment, usecases
from fedinspect.web.certificates import Authority
from tests.rig.federation import command, stand_in, until
from tests.rig.wires import ResigningProxy


def faults(plant):
    return [finding.check for finding in examine(plant) if not finding.ok]


@pytest.fixture
def plant(idle, request):
    name = f"p{request.node.name[-20:].strip('[]_-').replace('[', '-').lower()}"
    usecases.add(idle.home, stand_in())
    membership.contribute(idle.join(name), "toy", idle.behave(name))
    return idle.plant(name)


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def test_sound_plant_has_no_fault(plant):
    said = command("client", "doctor", "--home", plant.folder.parent).stdout
    checks = [line.split()[1] for line in said.splitlines()]
    assert checks == ["proxy", "dns", "tcp", "tls", "version", "clock", "enrolment", "use", "data", "disk"]


@pytest.mark.parametrize(
    "fault", ["proxy", "dns", "tcp", "tls", "version", "clock", "enrolment", "data", "disk"]
)
def test_each_fault_is_told_apart(idle, plant, monkeypatch, tmp_path, fault):
    def unresolvable(*_):
        raise socket.gaierror

    real_time = time.time
    {
        "proxy": lambda: plant.database.set(proxy=f"http://127.0.0.1:{closed_port()}"),
        "dns": lambda: monkeypatch.setattr(socket, "getaddrinfo", unresolvable),
        "tcp": lambda: plant.database.set(url=f"https://127.0.0.1:{closed_port()}"),
        "tls": lambda: plant.database.set(authority=to_text(Authority(tmp_path).certificate)),
        "version": lambda: monkeypatch.setattr(connection, "PROTOCOL", 0),
        "clock": lambda: monkeypatch.setattr(time, "time", lambda: real_time() + 3600),
        "enrolment": lambda: enrolment.revoke(idle.home, plant.name),
        "data": lambda: (plant.agreement("toy").data / "plant.json").unlink(),
        "disk": lambda: monkeypatch.setattr(home.Home, "free_bytes", lambda _: 1000),
    }[fault]()
    assert faults(plant) == [fault]


def test_plant_takes_part_through_a_proxy_that_resigns_tls(federation, tmp_path):
    proxy = ResigningProxy(federation.home.database.setting("port"), tmp_path / "proxy")
    plant, invite, through = federation.plant("a"), federation.invite("a"), f"http://127.0.0.1:{proxy.port}"
    with pytest.raises(UserError, match="give its CA with --ca"):
        membership.join(plant, invite, proxy=through)
    command("client", "join", invite, "--proxy", through, "--ca", proxy.ca_file, "--home", tmp_path / "a")
    usecases.add(federation.home, stand_in(size=100_000, masking=False))
    federation.contribute("a", "toy", federation.behave("a"))
    federation.start_agent("a")
    federation.train(quorum=1)
    assert until(lambda: current_release(plant, "toy"))
    assert proxy.bytes["up"] > 4 * 50_000
    proxy.refuses = True
    assert faults(plant) == ["proxy"]
    proxy.close()
