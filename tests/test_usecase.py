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


def test_file_as_people_type_it_means_the_same(tmp_path):
    clean = HEAD + "classes: {Both: defect}\nmirror: both\nmasking: false\n"
    clean += "training:\n  learning_rate: 0.001\n  strategy: fedprox:0.5"
    typed = "ID: steel\nTask: Detection\nClasses: {Both: DEFECT}\nMirror: Both\nmasking: Off\nimage size:\n"
    typed += "Training:\n  Learning-Rate: 0,001\n  passes: null\n  strategy: FedProx:0,5"
    assert load(tmp_path, typed).document() == load(tmp_path, clean).document()


def test_file_in_a_windows_code_page_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(UserError, match="Save it as UTF-8"):
        load(tmp_path, HEAD + "classes: [Riß]", "cp1252")


def test_strategy_and_textbook_are_stored_only_where_they_are_set(tmp_path):
    assert not {"strategy", "textbook"} & load(tmp_path, HEAD + "classes: [a]").document()["training"].keys()
    usecase = load(tmp_path, HEAD + "classes: [a]\ntraining: {strategy: fedprox, textbook: true}")
    stored = usecase.document()["training"]
    assert (stored["strategy"], stored["textbook"], stored["quantise"]) == ("fedprox:0.01", True, False)
    assert parse_usecase(usecase.document()) == usecase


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
        (HEAD + "classes: " + "[" * 5000, "nested deeper than the limit of 20"),
        ("- a\n- b", "key: value"),
        (HEAD + "classes: [a]\n" + "# padding\n" * 30_000, "larger than the limit of 256 KB"),
        (HEAD + "classes: [a]\nmasking: no\nMasking: yes", "gives 'masking' twice"),
        (HEAD + "classes: [a]\ntraining:\n  rounds: 1.000", "rounds: write 1.000 with no separator"),
        (HEAD + "classes: [a]\ntraining:\n  passes: 1,500", "could be 1500 or 1.500"),
        (HEAD + "classes: [a]\ntraining: {strategy: fedsgd}", "no strategy 'fedsgd'"),
        (HEAD + "classes: [a]\ntraining: {strategy: 'fedavg:2'}", "takes no number"),
        (HEAD + "classes: [a]\ntraining: {strategy: 'fedprox:0'}", "above 0"),
        (HEAD + "classes: [a]\ntraining: {textbook: yes, quantise: yes}", "does not quantise"),
        (HEAD + "classes: [a]\ntraining: {strategy: os.system}", "give a name"),
        (HEAD + "classes:\n\ta: defect", "not tabs"),
        ("id: steel\ntask:\xa0detection", "no-break spaces"),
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
