import hypothesis
import pytest

from fedinspect import api
from fedinspect.datasets.scenes.cabins import CLASSES, write_cabins
from tests.rig.federation import Federation

hypothesis.settings.register_profile("quick", max_examples=50, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def cabins(tmp_path_factory):
    """Two plants and a test set of generated scenes."""
    folder = tmp_path_factory.mktemp("cabins")
    blue, red = [("blue", None), ("blue", "A")], [("red", None), ("red", "C")]
    write_cabins(folder / "blue", blue, 160, seed=1)
    write_cabins(folder / "red", red, 100, seed=2)
    write_cabins(folder / "test", blue + red, 30, seed=3)
    return folder


@pytest.fixture(scope="session")
def tiny():
    """A detector that trains in moments, and learns little."""
    classes = {CLASSES[0]: "defect", CLASSES[1]: "required"}
    settings = {
        "network": "yolov8n",
        "image_size": 64,
        "training": {"rounds": 4, "passes": 0.5, "batch_size": 8},
    }
    return api.parse_usecase({"id": "cabins", "task": "detection", "classes": classes, **settings})


@pytest.fixture(scope="session")
def trained(cabins, tiny, tmp_path_factory):
    """The results of a simulation that is long enough to find the cabins."""
    usecase = tiny.model_copy(update={"image_size": (96, 96)}).with_training(
        rounds=12, passes=14, batch_size=16
    )
    return api.simulate(
        usecase,
        [cabins / "blue", cabins / "red"],
        test=cabins / "test",
        out=tmp_path_factory.mktemp("trained"),
    )


@pytest.fixture
def federation(tmp_path):
    with Federation(tmp_path) as running:
        yield running
        assert "Traceback" not in "".join(log.read_text() for log in tmp_path.glob("*.log"))


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    """A coordinator that a module's tests share; each uses plants and use cases of its own."""
    with Federation(tmp_path_factory.mktemp("idle")) as running:
        yield running
