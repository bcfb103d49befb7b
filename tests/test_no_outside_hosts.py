"""Our libraries stay quiet under CI's variables, so these runs get none, and a new home folder."""

import os
import subprocess
import sys

from tests.rig.federation import Federation, stand_in

GUARD = """
import os, sys

def guard(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event == "urllib.Request" or (event == "import" and arguments[0] == "openvino_telemetry"):
        host = arguments[0]
    else:
        return
    with open(os.path.join(os.path.dirname(__file__), "contacts"), "a") as contacts:
        print(host, file=contacts)
    if host not in ("localhost", "127.0.0.1", "::1"):
        raise OSError("stopped by the test")

sys.addaudithook(guard)
"""


def guarded_environment(folder):
    """Every Python process started in it, however deep, records and is denied outside contacts."""
    (folder / "sitecustomize.py").write_text(GUARD)
    (folder / "contacts").touch()
    return {"PATH": os.environ["PATH"], "HOME": str(folder), "PYTHONPATH": str(folder)}


def contacts(folder):
    return set((folder / "contacts").read_text().split())


def test_guard_sees_an_attempt(tmp_path):
    attempt = "import sys; sys.audit('socket.getaddrinfo', 'outside.invalid', 443, 0, 0, 0)"
    subprocess.run([sys.executable, "-c", attempt], env=guarded_environment(tmp_path), capture_output=True)
    assert contacts(tmp_path) == {"outside.invalid"}


def test_training_export_and_inference_contact_nobody(tiny, cabins, tmp_path):
    (tmp_path / "usecase.yaml").write_text(tiny.with_training(rounds=1).model_dump_json(exclude_none=True))
    environment = guarded_environment(tmp_path)
    for arguments in (
        ["simulate", "usecase.yaml", cabins / "test", "--out", "out"],
        ["predict", "out", cabins / "test"],
    ):
        subprocess.run(
            [sys.executable, "-m", "fedinspect", *arguments], env=environment, cwd=tmp_path, check=True
        )
    assert contacts(tmp_path) == set()


def test_federation_contacts_only_the_host_that_was_named(tmp_path, monkeypatch):
    monkeypatch.setattr(
        os,
        "environ",
        guarded_environment(tmp_path)
        | {"HTTPS_PROXY": "http://proxy.invalid:3128", "HTTP_PROXY": "http://proxy.invalid:3128"},
    )
    with Federation(tmp_path) as federation:
        federation.set_up(stand_in(), "ab")
        assert federation.await_end(federation.train())["state"] == "released"
    assert {"localhost"} <= contacts(tmp_path) <= {"localhost", "127.0.0.1", "::1"}
