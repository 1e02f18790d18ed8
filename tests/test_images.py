import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import lineament
from lineament import ImageError
from lineament.formats.images import image_size


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "it is empty"),
        (b"hello", "known image format"),
        ("cut", "truncated"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, portrait_path, content, cause):
    path = tmp_path / "photo.jpg"
    if content is not None:
        path.write_bytes(portrait_path.read_bytes()[:9000] if content == "cut" else content)
    with pytest.raises(ImageError, match=f"photo.jpg.*{cause}"):
        lineament.find(path)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros((3, 40, 50)), r"got \(3, 40, 50\)"),
        (np.zeros((0, 5)), r"got \(0, 5\)"),
        (np.zeros(9), r"got \(9,\)"),
        (np.full((4, 4), np.nan), "NaN"),
        (np.full((4, 4), "a"), "numbers"),
        (None, "NoneType"),
    ],
)
def test_a_bad_array_is_named_with_its_cause(source, cause):
    with pytest.raises(ImageError, match=cause):
        lineament.find(source)


def test_exif_orientation_is_applied(tmp_path):
    pixels, exif = np.arange(12, dtype=np.uint8).reshape(3, 4), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pixels).save(tmp_path / "turned.png", exif=exif)
    assert_array_equal(lineament.read_image(tmp_path / "turned.png"), np.rot90(pixels, -1))
    assert image_size(tmp_path / "turned.png") == (3, 4)


def test_sixteen_bits_in_a_narrow_range_keep_their_contrast(tmp_path):
    Image.fromarray(np.array([[3000, 3100, 3255]], np.uint16)).save(tmp_path / "xray.tif")
    assert lineament.read_image(tmp_path / "xray.tif").tolist() == [[0, 100, 255]]
