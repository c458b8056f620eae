import struct
import zlib

import pytest
from PIL import Image

from l2mac_tui import limits
from l2mac_tui.pictures import BadPicture, encode, tokens_of
from tests.support.pictures import BLUE, RED, noise, picture, picture_from, saved

WHITE = (255, 255, 255)


def corner_of(data):
    return picture_from(encode(data).base64).getpixel((0, 0))


def claiming_size(width, height):
    """Return a small PNG whose header says that it has this size."""
    data = picture()
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("data", "colour"),
    [
        (picture(kind="PNG"), RED),
        (picture(kind="JPEG"), RED),
        (picture(kind="GIF"), RED),
        (picture(kind="WEBP"), RED),
        (saved(Image.new("CMYK", (9, 9), (0, 255, 255, 0)), "JPEG"), RED),
        (saved(Image.new("RGBA", (9, 9), (0, 0, 0, 0))), WHITE),
        (saved(Image.new("P", (9, 9), 0), transparency=0), WHITE),
        (saved(Image.new("LA", (9, 9), (0, 0))), WHITE),
        (saved(Image.new("I;16", (9, 9), 32768)), (128, 128, 128)),
        (saved(Image.new("1", (9, 9), 1)), WHITE),
    ],
    ids=["png", "jpeg", "gif", "webp", "cmyk", "alpha", "palette", "grey alpha", "16 bits", "1 bit"],
)
def test_a_picture_keeps_its_colours_however_it_was_saved(data, colour):
    assert corner_of(data) == pytest.approx(colour, abs=3)


def test_a_photograph_is_turned_upright_and_loses_its_metadata():
    exif = Image.Exif()
    exif[0x0112] = 6  # the camera was on its side
    exif[0x010E] = "AT-HOME"
    sent = picture_from(encode(saved(Image.new("RGB", (40, 20)), "JPEG", exif=exif, comment="AT-HOME")).base64)
    assert sent.size == (20, 40)
    assert not sent.info
    assert not sent.getexif()


def test_an_animation_gives_its_first_frame_and_says_so():
    data = saved(Image.new("RGB", (9, 9), RED), "GIF", save_all=True, append_images=[Image.new("RGB", (9, 9), BLUE)])
    assert corner_of(data) == RED
    assert encode(data).remark == "its first frame"


@pytest.mark.parametrize(
    ("size", "most_tokens", "sent"),
    [
        ((1280, 720), 1500, (1280, 720)),
        ((9000, 2), 1500, (1568, 1)),
        ((1600, 1600), 1500, (1064, 1064)),
        ((1280, 720), 512, (840, 472)),
    ],
)
def test_a_large_picture_is_scaled_down(size, most_tokens, sent):
    encoded = encode(picture(*size), most_tokens)
    assert picture_from(encoded.base64).size == sent
    assert tokens_of(*sent) <= most_tokens
    assert ("scaled from" in encoded.remark) == (size != sent)


def test_a_picture_that_does_not_compress_is_sent_as_a_jpeg():
    assert encode(saved(noise(400, 400))).media_type == "image/jpeg"


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"", "is damaged, or is not"),
        (picture(kind="BMP"), "is damaged, or is not"),
        (saved(noise(50, 50))[:3000], "is a damaged picture"),
        (saved(noise(50, 50), "JPEG")[:1000], "is a damaged picture"),
        (claiming_size(9000, 9000), "limit of 64,000,000 pixels"),
        (claiming_size(10_000, 10_000), "limit of 64,000,000 pixels"),
        (claiming_size(100_000, 100_000), "limit of 64,000,000 pixels"),
    ],
    ids=["empty", "bmp", "cut png", "cut jpeg", "huge", "warned of", "bomb"],
)
def test_a_bad_picture_is_refused_quietly(data, why, recwarn):
    with pytest.raises(BadPicture, match=why):
        encode(data)
    assert not recwarn


def test_a_file_past_the_limit_is_refused_unread(monkeypatch):
    monkeypatch.setattr(limits, "PICTURE_BYTES", 10)
    with pytest.raises(BadPicture, match="limit of 10 bytes"):
        encode(picture())


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_damage_anywhere_gives_a_picture_or_our_own_error(kind):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010E: "A title", 0x011A: 72.0})
    data = saved(noise(8, 8), kind, exif=exif)
    refused = 0
    for at in range(min(len(data), 150)):
        for damaged in (data[:at], data[:at] + b"\x02" + data[at + 1 :]):
            try:
                encode(damaged, most_tokens=1)
            except BadPicture:
                refused += 1
    assert refused
