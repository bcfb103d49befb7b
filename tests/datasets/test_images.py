import io

import cv2
import numpy as np
import pytest
from PIL import Image

from fedinspect.datasets.image_cache import ImageCache
from fedinspect.datasets.images import BrokenImageError, Picture, decode, encode, fit, is_blank, size_in
from fedinspect.datasets.labels.boxed import read_dataset

RAMP = np.tile(np.arange(256, dtype=np.uint16), (8, 1))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("factor", [1, 4, 16, 64, 257])
def test_deep_grey_image_reads_like_its_8_bit_copy(suffix, factor):
    pixels = decode(cv2.imencode(suffix, RAMP * factor)[1].tobytes()).pixels
    np.testing.assert_array_equal(pixels, np.dstack([RAMP] * 3))


def saved(image, form, **options):
    content = io.BytesIO()
    image.save(content, form, **options)
    return content.getvalue()


COLOURS = np.uint8([[(200, 30, 30), (30, 200, 30), (30, 30, 200)], [(250, 250, 250), (5, 5, 5), (90, 90, 0)]])
FLAG = COLOURS.repeat(16, axis=0).repeat(16, axis=1)


@pytest.mark.parametrize(
    "kind",
    [
        "JPEG:CMYK",
        "TIFF:CMYK",
        "PNG:P",
        "BMP:P",
        "TIFF:P",
        "PNG:RGBA",
        "TIFF:RGBA",
        "WEBP:RGBA",
        "PNG:LA",
        "JPEG:L",
        "PNG:1",
    ],
)
def test_every_colour_model_reads_as_it_looks(kind):
    form, mode = kind.split(":")
    image = Image.fromarray(FLAG).convert(mode, palette=Image.Palette.ADAPTIVE, dither=Image.Dither.NONE)
    pixels = decode(saved(image, form)).pixels
    np.testing.assert_allclose(
        pixels[8::16, 8::16], np.array(image.convert("RGB"), int)[8::16, 8::16], atol=12
    )


@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_a_turned_photo_reads_upright(form, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content, upright = saved(Image.fromarray(FLAG), form, exif=exif), np.rot90(FLAG, turns).astype(int)
    picture = decode(content)
    assert picture.size == size_in(content) == upright.shape[1::-1]
    np.testing.assert_allclose(picture.pixels[8::16, 8::16], upright[8::16, 8::16], atol=12)


def test_large_jpeg_is_decoded_small_but_keeps_its_size():
    picture = decode(encode(np.zeros((1200, 1600, 3), np.uint8)), enough=(320, 320))
    assert (picture.size, picture.pixels.shape) == ((1600, 1200), (300, 400, 3))


def test_one_pixel_scratch_survives_shrinking():
    for column in range(500, 508):
        pixels = np.zeros((1000, 1000, 3), np.uint8)
        pixels[:, column] = 255
        assert fit(Picture(pixels, (1000, 1000)), (160, 160)).max() > 10


def test_image_past_the_limit_is_refused_from_its_header():
    content = io.BytesIO()
    Image.new("1", (9000, 9000)).save(content, "PNG")
    with pytest.raises(BrokenImageError, match="80 megapixels"):
        decode(content.getvalue())


def test_frame_with_one_small_mark_is_not_blank():
    pixels = np.full((200, 200, 3), 90, np.uint8)
    assert is_blank(pixels)
    pixels[101, 101] = 200
    assert not is_blank(pixels)


@pytest.mark.parametrize(("on_disk", "made_again"), [(0, 27), (10, 17), (100, 0)])
def test_data_larger_than_the_memory_is_made_again_only_past_the_disks_budget(cabins, on_disk, made_again):
    images, made, each = read_dataset(cabins / "test").examples, [], 64 * 64 * 3

    def make(image):
        made.append(image)
        return cv2.resize(image.picture().pixels, (64, 64))

    small = ImageCache(3 * each, on_disk * each)
    np.testing.assert_array_equal(small.many(images, 64, make), small.many(images, 64, make))
    assert len(made) == len(images) + made_again
    small.clear()


@pytest.mark.parametrize("level", [6, 250])
def test_covered_or_dazzled_lens_is_blank_despite_noise_and_a_hot_pixel(level):
    pixels = np.random.default_rng(0).normal(level, 3, (240, 320, 3)).clip(0, 255).astype(np.uint8)
    pixels[9, 9] = 255 - level
    assert is_blank(pixels)
    pixels[100:106, 100:106] = 128
    assert not is_blank(pixels)
