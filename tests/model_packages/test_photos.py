import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from model_packages.image.photos import UnreadablePhotoError, read_photo
from tests.model_packages.inputs import on_its_side, palace, saved

SIDE = 64
PHOTO = palace().resize((160, 107))
GREY = PHOTO.convert("L")
# Each followed by the code for text, which a resolution is not.
MAKE_TAG, RESOLUTION_TAG = b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02"
FILES = [
    on_its_side(PHOTO),
    *(saved(PHOTO, file_format) for file_format in ("PNG", "WEBP", "GIF", "BMP")),
]


def pixels(data):
    return np.asarray(read_photo(data, SIDE), dtype=float)


@pytest.mark.parametrize(
    ("data", "seen"),
    [
        pytest.param(on_its_side(PHOTO), PHOTO, id="EXIF rotation"),
        pytest.param(on_its_side(PHOTO, "PNG"), PHOTO, id="EXIF rotation in a PNG"),
        pytest.param(
            on_its_side(PHOTO).replace(MAKE_TAG, RESOLUTION_TAG, 1), PHOTO, id="malformed EXIF"
        ),
        pytest.param(saved(PHOTO.convert("CMYK"), "JPEG"), PHOTO, id="CMYK"),
        pytest.param(saved(PHOTO.quantize(), "PNG"), PHOTO, id="palette"),
        pytest.param(saved(PHOTO, "WEBP"), PHOTO, id="WebP"),
        pytest.param(saved(PHOTO.resize((3200, 2140)), "JPEG"), PHOTO, id="large"),
        pytest.param(saved(GREY.convert("LA"), "PNG"), GREY, id="grey with alpha"),
        pytest.param(
            saved(Image.fromarray(np.asarray(GREY, dtype=np.uint16) * 257), "PNG"),
            GREY,
            id="16-bit grey",
        ),
    ],
)
def test_a_photo_is_read_as_a_person_sees_it(data, seen):
    assert np.abs(pixels(data) - pixels(saved(seen.convert("RGB"), "PNG"))).mean() < 4


def test_what_is_transparent_is_white():
    assert pixels(saved(Image.new("RGBA", (9, 9), (255, 0, 0, 0)), "PNG")).min() == 255


@pytest.mark.parametrize("size", [(1, 1), (1, 50_000), (50_000, 1)])
def test_any_shape_becomes_the_same_square(size):
    assert pixels(saved(Image.new("L", size), "PNG")).shape == (SIDE, SIDE, 3)


def test_a_small_file_of_too_many_pixels_is_refused():
    with pytest.raises(UnreadablePhotoError, match="9000 x 9000 is over 64,000,000 pixels"):
        read_photo(saved(Image.new("1", (9000, 9000)), "PNG"), SIDE)


def test_a_file_cut_short_is_refused():
    with pytest.raises(UnreadablePhotoError, match="truncated"):
        read_photo(saved(PHOTO, "JPEG")[:-500], SIDE)


@given(st.sampled_from(FILES), st.integers(0, 200), st.binary(min_size=1, max_size=4))
def test_a_damaged_file_is_read_or_refused(data, place, damage):
    try:
        photo = read_photo(data[:place] + damage + data[place + len(damage) :], SIDE)
    except UnreadablePhotoError:
        return
    assert (photo.mode, photo.size) == ("RGB", (SIDE, SIDE))
