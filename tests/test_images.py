import io
import struct
import sys

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image
from synthetic import distance

import lineament
from lineament import ImageError
from lineament.images.headers import jpeg_layout, plain_layout
from lineament.images.read import image_size, page_count, read_reduced, stored_layout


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


def saved(image, path, **options):
    image.save(path, **options)
    return path


# For each EXIF orientation, the turn that makes the stored pixels from the upright ones.
STORED = [None, 0, 3, 1, 5, 2, 6, 4]


def stored(image, path, orientation, **options):
    exif, turn = Image.Exif(), STORED[orientation - 1]
    exif[0x0112] = orientation
    return saved(image if turn is None else image.transpose(turn), path, exif=exif, **options)


@pytest.mark.parametrize("ending", ["png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_in_lossless_files(tmp_path, ending, orientation):
    pixels = np.arange(36, dtype=np.uint8).reshape(3, 4, 3)
    path = stored(Image.fromarray(pixels), tmp_path / f"a.{ending}", orientation, lossless=True)
    assert_array_equal(lineament.read_image(path), pixels)
    assert image_size(path) == (4, 3)
    layout = stored_layout(path)
    assert (layout.orientation, layout.size) == (orientation, (3, 4) if orientation > 4 else (4, 3))
    turn = STORED[orientation - 1]
    raw = pixels if turn is None else np.asarray(Image.fromarray(pixels).transpose(turn))
    points = np.array([[0.0, 0], [3, 0], [1, 2]])
    (x, y), (u, v) = points.T.astype(int), layout.to_stored(points).T.astype(int)
    assert_array_equal(raw[v, u], pixels[y, x])
    assert_array_equal(layout.to_upright(layout.to_stored(points)), points)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_large_jpeg_decoded_small_gives_the_same_points(tmp_path, portrait, orientation):
    large = Image.fromarray(portrait[:300, 50:450]).resize((3203, 2401))
    path = stored(large, tmp_path / "large.jpg", orientation)
    assert read_reduced(path, 800).step == 4
    (reduced,), (full,) = lineament.find(path), lineament.find(lineament.read_image(path))
    assert distance(reduced.points, full.points) < 0.005 * distance(full[36], full[45])
    assert np.abs((reduced.points - full.points).mean(axis=0)).max() < 1
    assert np.trace(reduced.covariance.sum(0)) == pytest.approx(
        np.trace(full.covariance.sum(0)), 0.3
    )


def test_a_small_face_in_a_large_jpeg_is_decoded_again(tmp_path, portrait):
    large = Image.new("RGB", (3300, 2000))
    large.paste(Image.fromarray(portrait).resize((950, 950)), (1000, 500))
    path = saved(large, tmp_path / "large.jpg")
    assert_array_equal(
        lineament.find(path)[0].points,
        lineament.find(lineament.read_image(path, grey=True))[0].points,
    )


def narrow(pixels):
    return pixels.astype(np.uint16) + 2900


def xray(image, path):
    pixels = narrow(np.asarray(image.convert("L")))
    pixels[:9, :40] = 65535  # A burnt-in label.
    Image.fromarray(pixels).save(path)


FILES = {
    "progressive.JPG": lambda image, path: image.save(path, progressive=True, quality=95),
    "cmyk é.jpeg": lambda image, path: image.convert("CMYK").save(path, quality=95),
    "palette.png": lambda image, path: image.quantize().save(path, transparency=0),
    "alpha.PNG": lambda image, path: image.convert("LA").save(path),
    "deep.png": xray,
    "deep.tif": xray,
    "deep.pgm": xray,
    "deep colour.png": lambda image, path: cv2.imwrite(
        str(path), narrow(np.asarray(image))[..., ::-1]
    ),
    "deep colour.tiff": lambda image, path: cv2.imwrite(
        str(path), narrow(np.asarray(image))[..., ::-1]
    ),
    "a.webp": lambda image, path: image.save(path, quality=95),
    "a.bmp": lambda image, path: image.save(path),
    "a.pgm": lambda image, path: image.convert("L").save(path),
    "a.HEIC": lambda image, path: pytest.importorskip("pillow_heif").from_pillow(image).save(path),
}


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_have_them(tmp_path, portrait, face, name):
    FILES[name](Image.fromarray(portrait), tmp_path / name)
    (result,) = lineament.find_all(tmp_path)
    assert distance(result.faces[0].points, face.points) < 0.5
    assert lineament.read_image(tmp_path / name).std() > 60


@pytest.mark.parametrize(
    "change",
    [
        lambda rgb: rgb[..., ::-1],  # OpenCV's order
        lambda rgb: rgb[..., 1],
        lambda rgb: np.dstack([rgb, rgb[..., 0]]),
        lambda rgb: rgb / 255,
        lambda rgb: np.asfortranarray(narrow(rgb)).astype(">u2"),
        lambda rgb: np.repeat(rgb, 2, axis=1)[:, ::2],
    ],
)
def test_arrays_as_people_have_them(portrait, face, change):
    pixels = change(portrait)
    pixels.flags.writeable = False
    assert distance(lineament.find(pixels)[0].points, face.points) < 0.5
    assert distance(lineament.load().fit(pixels, face.box).points, face.points) < 0.6


def test_limits_on_pixels_are_refused_before_any_work(portrait_path):
    data = bytearray(portrait_path.read_bytes())
    at = max(data.find(b"\xff\xc0"), data.find(b"\xff\xc2")) + 5
    data[at : at + 4] = b"\xf0\x00\xf0\x00"
    for huge in (bytes(data), np.broadcast_to(np.float32(0), (20_000, 20_000))):
        with pytest.raises(ImageError, match="over the limit of 268,435,456 pixels"):
            lineament.find(huge)
    with pytest.raises(ImageError, match="raise min_face"):
        lineament.find(np.zeros((8000, 8000), np.uint8), min_face=0.001)


@pytest.fixture
def picture(portrait):
    """Small, of odd sides, and with every level from 0 to 255 in use, so a stretch restores it."""
    pixels = portrait[40:183:2, 140:333:2].copy()
    pixels[0, :2] = [[0], [255]]
    return pixels


def tiff(pixels, **options):
    tifffile.imwrite(file := io.BytesIO(), pixels, **options)
    return file.getvalue()


DEPTHS = {
    "u1": lambda p: p,
    "u2": lambda p: p.astype("u2") * 4 + 2900,
    "i2": lambda p: p.astype("i2") * 4 - 500,
    "u4": lambda p: p.astype("u4") * 4 + (2**31 - 500),
    "f4": lambda p: p.astype("f4") / 255,
    "f8": lambda p: p / 255 + 1e9,
}


@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize("compression", [None, "zlib", "lzw"])
def test_tiffs_of_every_layout_polarity_and_byte_order(picture, depth, compression):
    deep = DEPTHS[depth](picture)
    grey = deep[..., 1]
    rgba = np.dstack([deep, np.full_like(grey, grey.max())])
    kinds = [
        (deep, {"photometric": "rgb"}, picture),
        (deep, {"photometric": "rgb", "bigtiff": True}, picture),
        (deep, {"photometric": "rgb", "tile": (32, 32)}, picture),
        (deep.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, picture),
        (rgba, {"photometric": "rgb", "extrasamples": ["unassalpha"]}, picture),
        (rgba, {"photometric": "rgb", "extrasamples": ["assocalpha"]}, picture),
        (grey, {"photometric": "minisblack"}, picture[..., 1]),
        (grey, {"photometric": "miniswhite"}, 255 - picture[..., 1]),
        (rgba[..., 1::2], {"extrasamples": ["unassalpha"]}, picture[..., 1]),
        (np.rot90(deep), {"photometric": "rgb", "extratags": [(274, "H", 1, 6)]}, picture),
        (np.rot90(grey), {"extratags": [(274, "H", 1, 6)]}, picture[..., 1]),
    ]
    for stored_pixels, options, expected in kinds:
        for order in "<>":
            data = tiff(stored_pixels, compression=compression, byteorder=order, **options)
            assert_array_equal(lineament.read_image(data), expected, f"{options} {order}")
            assert image_size(data) == expected.shape[1::-1]


def test_tiffs_of_inks_palettes_and_packed_bits(picture):
    inks = np.dstack([255 - picture, np.zeros_like(picture[..., 0])]).astype("u2") * 257
    assert_array_equal(lineament.read_image(tiff(inks, photometric="separated")), picture)
    grey = picture[..., 1]
    palette = np.array([range(256), range(255, -1, -1), [9] * 256], "u2")
    data = tiff(grey, photometric="palette", colormap=palette * 257)
    assert_array_equal(lineament.read_image(data), palette.T[grey])
    bits = (grey[:, :96, None].astype(int) * 50 >> np.arange(13, -1, -1) & 1).reshape(72, -1)
    with tifffile.TiffFile(packed := io.BytesIO(tiff(np.packbits(bits, axis=1)))) as file:
        file.pages[0].tags["ImageWidth"].overwrite(96)
        file.pages[0].tags["BitsPerSample"].overwrite(14)
    assert_array_equal(lineament.read_image(packed.getvalue()), grey[:, :96])
    assert_array_equal(
        lineament.read_image(tiff(grey > 99, photometric="miniswhite")) == 0, grey > 99
    )


def test_without_the_extra_a_tiff_is_read_right_or_the_extra_is_named(picture, monkeypatch):
    deep = DEPTHS["u2"](picture)
    planes = {"photometric": "rgb", "planarconfig": "separate"}
    common = [
        tiff(picture, compression="lzw"),
        tiff(deep, compression="lzw", predictor=True),
        tiff(deep.transpose(2, 0, 1), compression="zlib", **planes),
    ]
    rare = tiff(deep.transpose(2, 0, 1), compression="lzw", **planes)
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    for data in common:
        assert_array_equal(lineament.read_image(data), picture)
    with pytest.raises(ImageError, match=r"kind of TIFF needs imagecodecs.*lineament\[tiff\]"):
        lineament.read_image(rare)


def test_a_sensors_mosaic_is_refused_by_name(picture):
    with pytest.raises(ImageError, match="colour space CFA"):
        lineament.read_image(tiff(picture[..., 0], photometric="cfa"))


@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize("depth", ["u1", "u2"])
def test_a_stack_is_a_video_and_its_thumbnails_are_not_pages(tmp_path, picture, compression, depth):
    pages = [np.roll(picture, 9 * number, axis=1) for number in range(3)]
    with tifffile.TiffWriter(path := tmp_path / "stack.tif") as file:
        for page in pages:
            file.write(picture[::4, ::4], subfiletype=1, compression=compression)
            file.write(DEPTHS[depth](page), compression=compression)
    assert page_count(path) == 3
    assert_array_equal(lineament.read_image(path), picture)
    frames = list(lineament.Video(path, start=0.1, fps=10))
    assert [frame[:2] for frame in frames] == [(1, 0.1), (2, 0.2)]
    assert_array_equal([frame.pixels for frame in frames], pages[1:])
    assert (len(list(video := lineament.Video(path))), video.fault) == (3, None)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 5 // 6])
    assert len(list(video)) == 2
    assert "stack.tif" in video.fault


def test_a_stack_that_is_cut_between_pages_says_so(tmp_path, picture):
    data = tiff(picture.transpose(2, 0, 1), photometric="minisblack")
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        (path := tmp_path / "stack.tif").write_bytes(data[: file.pages[2].offset])
    assert len(list(video := lineament.Video(path))) == 2
    assert "cut short" in video.fault


def test_an_imagej_stack_with_one_directory_has_all_its_pages(tmp_path, picture):
    pages = picture.transpose(2, 0, 1)
    options = {"imagej": True, "truncate": True, "metadata": {"axes": "TYX"}}
    (path := tmp_path / "stack.tif").write_bytes(tiff(DEPTHS["u2"](pages), **options))
    assert_array_equal([frame.pixels for frame in lineament.Video(path)], pages)


@pytest.mark.parametrize("ending", ["gif", "png", "webp"])
def test_an_animation_is_a_video_with_its_own_times(tmp_path, picture, ending):
    first, *rest = (Image.fromarray(np.roll(picture[..., 1], 9 * n, axis=1)) for n in range(3))
    path = tmp_path / f"a.{ending}"
    first.save(path, save_all=True, append_images=rest, duration=[40, 200, 40], lossless=True)
    frames = list(lineament.Video(path, grey=True))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.04, 0.24])
    assert_array_equal(frames[2].pixels, rest[1])
    assert (page_count(path), page_count(saved(first, path))) == (3, 1)


def test_deep_colour_keeps_its_low_bits(picture):
    deep = picture.astype(">u2") * 4
    header = b"97 72 65535\n"
    files = [
        b"P6 " + header + deep.astype(">u2").tobytes(),
        b"P3 " + header + " ".join(map(str, deep.ravel())).encode(),
        cv2.imencode(".png", deep[..., ::-1])[1].tobytes(),
        cv2.imencode(".png", np.dstack([deep[..., ::-1], deep[..., 0]]))[1].tobytes(),
    ]
    for data in files:
        assert_array_equal(lineament.read_image(data), picture)
    grey_and_alpha = pytest.importorskip("imagecodecs").png_encode(deep[..., 1:].copy())
    assert_array_equal(lineament.read_image(grey_and_alpha), picture[..., 1])


def jpeg(pixels, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("grey", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_not_its_pixels(picture, options, grey):
    data = jpeg(picture, quality=90, **options)
    for cut in (1, 2):
        assert_array_equal(*(lineament.read_image(d, grey=grey) for d in (data[:-cut], data)))
    for cut in (60, len(data) // 3):
        with pytest.raises(ImageError, match=r"truncated|broken"):
            lineament.read_image(data[:-cut], grey=grey)


def test_a_mistyped_exif_tag_does_not_stop_a_photo_from_being_turned(picture):
    orientation = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + orientation + resolution_as_text + bytes(4)
    plain = lineament.read_image(jpeg(picture))
    data = jpeg(picture, exif=exif)
    for source in (data, Image.open(io.BytesIO(data))):
        assert_array_equal(lineament.read_image(source), np.rot90(plain, -1))
    assert_array_equal(lineament.read_image(jpeg(picture, exif=b"Exif\0\0not EXIF")), plain)


@pytest.mark.parametrize("brand", ["heic", "heim", "heis", "hevc", "msf1"])
def test_every_heic_brand_names_the_extra(monkeypatch, brand):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImageError, match=r"lineament\[heic\]"):
        lineament.read_image(b"\0\0\0\x18ftyp" + brand.encode() + bytes(40))


@given(st.data())
def test_a_damaged_tiff_gives_a_picture_or_a_message(data):
    pixels = np.arange(8 * 9 * 3, dtype="u2").reshape(8, 9, 3)
    file = bytearray(tiff(pixels, compression=data.draw(st.sampled_from([None, "zlib"]))))
    file[data.draw(st.integers(4, 200))] = data.draw(st.integers(0, 40))
    try:
        assert lineament.read_image(bytes(file)).dtype == np.uint8
    except ImageError as error:
        assert str(error).startswith("cannot read the image: ")


def contrast_kept(deep, grey):
    """Over the face, which no outlier covers."""
    window = np.s_[60:200, 150:300]
    shown = lineament.read_image(deep)[window]
    assert np.corrcoef(shown.ravel(), grey[window].ravel())[0, 1] > 0.999
    return shown.std() / grey[window].std()


@given(st.lists(st.tuples(st.integers(210, 511), st.integers(0, 511), st.floats()), max_size=9))
def test_the_stretch_stands_a_few_pixels_of_any_value(outliers):
    rows, columns = np.mgrid[:512, :512]
    grey = 127.5 + 127.5 * np.sin(rows / 23) * np.cos(columns / 31)
    deep = grey * 4 + 200
    for y, x, value in outliers:
        deep[y, x] = value
    assert contrast_kept(deep, grey) > 0.49


@pytest.mark.parametrize("blur", [0, 1.5])
@pytest.mark.parametrize("level", [0, 65535])
def test_the_stretch_stands_a_smooth_label_a_border_and_a_bad_column(portrait, blur, level):
    grey = lineament.read_image(portrait, grey=True)
    ink = cv2.putText(np.zeros_like(grey), "L 07", (3, 500), 0, 1.2, 255, 3, cv2.LINE_AA) / 255
    ink = cv2.GaussianBlur(ink, (0, 0), blur) if blur else ink
    deep = (grey * 4.0 + 20_000) * (1 - ink) + level * ink
    deep[:, -80:] = 45_000
    deep[:, 40] = np.random.default_rng(0).uniform(30_000, 60_000, 512)
    # A blurred label has no edge, and its faint fringe passes for picture.
    assert contrast_kept(deep.astype(np.uint16), grey) > (0.4 if blur else 0.8)


@pytest.mark.parametrize("ground", ["noise", "room"])
def test_a_small_bright_object_is_no_outlier(portrait, ground):
    grey = lineament.read_image(portrait, grey=True)
    deep = np.random.default_rng(0).normal(100, 1, (1024, 1024))
    if ground == "room":
        deep += np.kron(grey, np.ones((2, 2))) / 8
    deep[600:720, 600:720] += grey[70:190, 165:285] * 40.0
    assert_array_equal(
        lineament.read_image(deep), np.rint((deep - deep.min()) * (255 / np.ptp(deep)))
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_size_from_the_header_alone_is_pillows_or_is_left_to_it(tmp_path, kind, mode):
    path = tmp_path / "a"
    Image.new(mode, (300, 20)).save(path, kind, progressive=mode == "L")
    assert plain_layout(path) == ((300, 20), 1)
    whole = path.read_bytes()
    for length in range(40):
        path.write_bytes(whole[:length])
        assert plain_layout(path) is None
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new(mode, (300, 20)).save(path, kind, exif=exif)
    assert plain_layout(path) == (((300, 20), 6) if kind == "JPEG" else None)
    assert image_size(path) == (20, 300)


@given(
    size=st.tuples(st.integers(1, 150), st.integers(1, 150)),
    mode=st.sampled_from(["L", "RGB", "CMYK"]),
    orientation=st.integers(0, 9),
    options=st.sampled_from(
        [{}, {"progressive": True}, {"keep_rgb": True}, {"xmp": b'tiff:Orientation="6"'}]
    ),
    longest=st.integers(1, 150),
)
def test_a_jpeg_is_reduced_alike_whoever_reads_its_header(
    size, mode, orientation, options, longest
):
    noise = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    exif = Image.Exif()
    if orientation:
        exif[0x0112] = orientation
    file = io.BytesIO()
    Image.fromarray(noise).convert(mode).save(file, "JPEG", exif=exif, **options)
    plain = file.getvalue()
    padded = plain[:2] + b"\xff" + plain[2:]  # A fill byte is legal, but is left to Pillow.
    assert (jpeg_layout(plain) is None) == (mode == "CMYK" or "xmp" in options)
    assert jpeg_layout(padded) is None
    ours, pillows = read_reduced(plain, longest), read_reduced(padded, longest)
    assert_array_equal(ours.pixels, pillows.pixels)
    assert ours[1:] == pillows[1:]


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.xyz", np.zeros((4, 4), np.uint8)),
        ("a.psd", np.zeros((4, 4), np.uint8)),
        ("a.jpg", np.zeros((4, 4, 4), np.uint8)),
        ("a.png", np.zeros((4, 4, 3))),
    ],
)
def test_pixels_that_cannot_be_saved_leave_the_earlier_file(name, pixels, tmp_path):
    (tmp_path / name).write_bytes(b"earlier")
    with pytest.raises(lineament.ImageError, match=f"cannot write .*{name}"):
        lineament.write_image(tmp_path / name, pixels)
    assert (tmp_path / name).read_bytes() == b"earlier"
