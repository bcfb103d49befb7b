import numpy as np
import pytest
import trimesh
from PIL import Image

from fedinspect import api
from fedinspect.api.conformity import synth
from fedinspect.datasets.scenes.meshes import Mesh, read_meshes
from fedinspect.datasets.scenes.raster import Camera, Light, draw

CAMERA = Camera(np.float32([10, 0, 0]), np.zeros(3, np.float32), focal=1)
"""A unit of length at the origin is ten pixels; y runs to the right."""
FLAT = Light(np.float32([0, 0, 1]), ambient=0.8, strength=0)
BLACK = np.zeros((100, 100, 3), np.uint8)


def sheet(corners, colour=(200, 0, 0)):
    return [Mesh(np.float32(corners)[[[0, 1, 2], [0, 2, 3]]], np.float32([colour] * 2))]


def wall(x, left, right, colour=(200, 0, 0)):
    return sheet([(x, left, -1), (x, right, -1), (x, right, 1), (x, left, 1)], colour)


@pytest.mark.parametrize("order", [1, -1])
def test_boxes_hold_what_can_be_seen(order):
    parts = [wall(0, -2, 2), wall(5, 0, 2, (0, 200, 0)), wall(-5, 0.5, 1), wall(0, -8, -4), wall(20, -1, 1)]
    pixels, drawn = draw(parts[::order], CAMERA, FLAT, BLACK)
    half, front, hidden, cut, behind = drawn[::order]
    assert (half.box * 100).round().tolist() == [30, 40, 50, 60]
    assert (half.visible, front.visible, cut.visible) == pytest.approx((0.5, 1, 0.25), abs=0.01)
    assert (hidden, behind) == (None, None)
    assert (pixels[50, 40].argmax(), pixels[50, 60].argmax(), pixels[5, 5].max()) == (0, 1, 0)


def test_surfaces_that_cross_are_told_apart_by_the_pixel():
    slanted = sheet([(3, -2, -1), (-3, 2, -1), (-3, 2, 1), (3, -2, 1)], (0, 200, 0))
    pixels, _ = draw([wall(0, -2, 2), slanted], CAMERA, FLAT, BLACK)
    assert pixels[50, 47:53].argmax(axis=1).tolist() == [1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize(("suffix", "tall"), [(".stl", 1), (".obj", 2), (".glb", 2), (".gltf", 2)])
def test_each_format_is_read_where_it_stands_and_upright(tmp_path, suffix, tall):
    box = trimesh.creation.box((1, 4, 1))
    if suffix.startswith(".gl"):
        scene = trimesh.Scene()
        scene.add_geometry(box, transform=trimesh.transformations.translation_matrix((5, 0, 0)))
        scene.export(str(tmp_path / f"part{suffix}"))
    else:
        box.apply_translation((5, 0, 0)).export(tmp_path / f"part{suffix}")
    corners = read_meshes(tmp_path / f"part{suffix}")[0].corners.reshape(-1, 3)
    assert (np.ptp(corners, axis=0).argmax(), corners[:, 0].min()) == (tall, 4.5)


@pytest.mark.parametrize("suffix", [".glb", ".obj"])
def test_textures_are_drawn(tmp_path, suffix):
    image = np.zeros((8, 8, 3), np.uint8)
    image[:4, :4, 0] = image[:4, 4:, 1] = image[4:, :, 2] = 255
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=Image.fromarray(image))
    visual = trimesh.visual.TextureVisuals(uv=[(0, 0), (1, 0), (1, 1), (0, 1)], material=material)
    corners = [(0, -2, -2), (0, 2, -2), (0, 2, 2), (0, -2, 2)]
    trimesh.Trimesh(corners, [(0, 1, 2), (0, 2, 3)], visual=visual).export(str(tmp_path / f"logo{suffix}"))
    pixels, _ = draw([read_meshes(tmp_path / f"logo{suffix}", up="z")], CAMERA, FLAT, BLACK)
    assert pixels[[40, 40, 60], [40, 60, 50]].argmax(axis=1).tolist() == [0, 1, 2]
    assert pixels[40, 40, 0] > 200


@pytest.fixture
def meshes(tmp_path):
    trimesh.creation.box((4, 2, 2)).export(tmp_path / "body.stl")
    trimesh.creation.box((1, 1, 1)).apply_translation((0, 0, 1.5)).export(tmp_path / "Knöpf.STL")
    trimesh.creation.box((1, 1, 1)).export(tmp_path / "inside.stl")
    (tmp_path / "broken.glb").write_bytes(b"glTF and no more")
    return tmp_path


def test_synth_writes_data_that_training_reads(meshes):
    rows = [
        "Part;Variant;Mesh;Color",
        "Body;;body.stl;",
        "knob;red;Knöpf.STL;red",
        "Knob;010;.\\Knöpf.STL;#0000ff",
        "motor;;inside.stl;",
    ]
    (meshes / "variants.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    rendered, again = (
        synth(meshes / "variants.csv", meshes / name, count=20, size=(96, 64)) for name in "ab"
    )
    dataset = api.check(
        api.load_usecase(rendered.folder / "usecase.yaml"), rendered.folder / "scenes"
    ).dataset
    assert (len(dataset.examples), dataset.problems) == (20, [])
    assert dataset.class_counts().tolist() == [rendered.boxes["knob"], 0]
    assert 10 < rendered.boxes["knob"] < 20  # sometimes it is not fitted
    assert rendered.unseen == ["motor/standard"]
    for variant, channel in (("red", 0), ("010", 2)):
        for file in (rendered.folder / "gallery/knob" / variant).iterdir():
            crop = np.asarray(Image.open(file))
            assert crop[crop.shape[0] // 2, crop.shape[1] // 2].argmax() == channel
    assert (rendered.folder / "preview.jpg").read_bytes() == (again.folder / "preview.jpg").read_bytes()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("knob,a,gone.stl,", "row 2: .*gone.stl does not exist"),
        ("knob,a,broken.glb,", "cannot be read as a mesh"),
        ("knob,a,knob.step,", "not a glTF, OBJ or STL"),
        ("knob,../a,body.stl,", "cannot be a folder's name"),
        ("knob,a,body.stl,RAL 3000", "no colour"),
        ("body,a,body.stl,", "no part besides the body"),
    ],
)
def test_a_faulty_list_is_refused_and_leaves_nothing(meshes, row, message):
    (meshes / "variants.csv").write_text(f"part,variant,mesh,colour\n{row}\n")
    with pytest.raises(api.UserError, match=message):
        synth(meshes / "variants.csv", meshes / "out")
    assert not (meshes / "out").exists()
