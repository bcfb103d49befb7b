import pytest

from fedinspect.api import UserError, load_usecase, parse_usecase

HEAD = "id: steel\ntask: detection\n"


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "usecase.yaml").write_bytes(text.encode(encoding))
    return load_usecase(tmp_path / "usecase.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_class_names_stay_text(tmp_path, encoding):
    usecase = load(tmp_path, HEAD.replace("\n", "\r\n") + "classes: [no, 010, 1.50, Riß]", encoding)
    assert list(usecase.classes) == ["no", "010", "1.50", "Riß"]


def test_stored_form_holds_the_defaults_and_reads_back_equal(tmp_path):
    usecase = load(tmp_path, HEAD + "classes: {b: Required, a: defect}\ntraining: {learning_rate: 1e-3}")
    assert usecase.document()["network"] == "mobilenetv3-large"
    assert parse_usecase(usecase.document()) == usecase


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "classes: [a]\nrouns: 3", "rouns: no such setting"),
        (HEAD + "classes: [Big dent, big_dent]", "more than once"),
        (HEAD + "classes:\n  a: defect\n  a: neutral", "line 5 repeats 'a'"),
        (HEAD + "classes: [a]\nimage_size: 100", "multiple of 32"),
        (HEAD + "classes: [a]\nformat: 2", "newer format"),
        (HEAD + "classes: &x [a]\ndescription: *x", "aliases"),
        (HEAD + "classes: " + "[" * 5000, "not valid"),
        ("- a\n- b", "key: value"),
        # Nothing may name code or a path.
        (HEAD + "classes: [a]\nnetwork: ../evil.yaml", "choose one of"),
        (HEAD + "classes: [a]\nweights: model.pt", "no such setting"),
        ("id: ../up\ntask: detection\nclasses: [a]", "id: use up to 63"),
        ("id: a\ntask: os.system", "task must be one of"),
        ("id: a\ntask: !!python/object/apply:os.getcwd []", "task must be one of"),
    ],
)
def test_faulty_use_case_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize(
    ("classes", "flips"),
    [
        (["scratch", "bright spot"], (True, True)),
        ({"wheel": "required"}, (True, False)),
        (["top crack"], (True, False)),
        (["front_left_door", "hood"], (False, False)),
        (["MirrorRight"], (False, False)),
        (["Spiegel links"], (False, False)),
        (["door-LH"], (False, False)),
        (["DoorLHS"], (False, False)),
        (["clip (R)"], (False, False)),
    ],
)
def test_images_with_sided_classes_are_never_mirrored(classes, flips):
    assert parse_usecase({"id": "a", "task": "detection", "classes": classes}).flips() == flips
