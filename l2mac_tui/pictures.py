"""Turns a picture's file into what every model's API takes: a PNG or a JPEG of bounded size."""

import base64
import io
import math
import re
import warnings
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from l2mac_tui import limits

if TYPE_CHECKING:
    from PIL.Image import Image

END_OF_NAME = re.compile(r"\.(?:png|jpe?g|gif|webp)(?![A-Za-z0-9-]|[._][A-Za-z0-9])", re.IGNORECASE)
MOST_TOKENS = 1500  # some services would scale a larger picture down themselves
_LONGEST_SIDE = 1568
_PIXELS_PER_TOKEN = 28  # along each side. This is Anthropic's rule; the server's own count corrects it
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8")
_LARGEST_PNG_BYTES = 300_000  # past this it is probably a photograph, and a JPEG serves as well
_JPEG_QUALITY = 85


class BadPicture(Exception):
    """The message goes on from the picture's name, as in "mock.png is damaged"."""


class Encoded(NamedTuple):
    base64: str
    media_type: str
    width: int
    height: int
    remark: str = ""  # how it differs from the file


def has_picture_name(name: str) -> bool:
    return bool(END_OF_NAME.fullmatch(PurePosixPath(name).suffix))


def starts_as_picture(data: bytes) -> bool:
    return data.startswith(_SIGNATURES) or (data.startswith(b"RIFF") and data[8:12] == b"WEBP")


def tokens_of(width: int, height: int) -> int:
    return math.ceil(width / _PIXELS_PER_TOKEN) * math.ceil(height / _PIXELS_PER_TOKEN)


def encode(data: bytes, most_tokens: int = MOST_TOKENS) -> Encoded:
    """Decode a picture, scale it down, and encode it again. That also drops its metadata, such as a location."""
    from PIL import Image, UnidentifiedImageError  # it is slow to load, and most runs have no picture

    if len(data) > limits.PICTURE_BYTES:
        raise BadPicture(f"is over the limit of {limits.PICTURE_BYTES:,} bytes for a picture")
    too_large = BadPicture(f"is over the limit of {limits.PICTURE_PIXELS:,} pixels for a picture")
    try:
        with warnings.catch_warnings(action="ignore"):  # Pillow would print them over the screen
            image = Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "GIF", "WEBP"])
            if image.width * image.height > limits.PICTURE_PIXELS:
                raise too_large
            return _encoded(image, most_tokens)
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise BadPicture("is damaged, or is not a PNG, JPEG, GIF or WebP picture") from None
    except BadPicture:
        raise
    except Exception as error:  # Pillow's readers raise errors of many kinds
        raise BadPicture(f"is a damaged picture ({error})") from error


def _encoded(image: "Image", most_tokens: int) -> Encoded:
    from PIL import ImageOps

    remarks = []
    if image.format != "MPO" and getattr(image, "is_animated", False):  # an MPO is a phone's photograph
        remarks.append("its first frame")
    ImageOps.exif_transpose(image, in_place=True)
    size = _size_within(image.width, image.height, most_tokens)
    if size != image.size:
        remarks.append(f"scaled from {image.width}x{image.height}")
    scaled = _on_white(image).resize(size, reducing_gap=3)
    scaled.info.clear()

    file = io.BytesIO()
    scaled.save(file, "PNG")
    media_type = "image/png"
    if file.tell() > _LARGEST_PNG_BYTES:
        file = io.BytesIO()
        scaled.save(file, "JPEG", quality=_JPEG_QUALITY)
        media_type = "image/jpeg"
    return Encoded(base64.b64encode(file.getvalue()).decode(), media_type, *size, remark=", ".join(remarks))


def _size_within(width: int, height: int, most_tokens: int) -> tuple[int, int]:
    longest = max(width, height)
    side = min(longest, _LONGEST_SIDE)
    while True:
        size = (max(round(width * side / longest), 1), max(round(height * side / longest), 1))
        if tokens_of(*size) <= most_tokens:
            return size
        side -= 1


def _on_white(image: "Image") -> "Image":
    """Return the picture in plain colours. Services differ on what they put behind a transparent one."""
    from PIL import Image

    if image.mode == "I;16":  # converting would turn all but the darkest greys white
        image = image.point(lambda grey: grey / 256).convert("L")
    if not image.has_transparency_data:
        return image.convert("RGB")
    with_alpha = image.convert("RGBA")
    page = Image.new("RGB", image.size, "white")
    page.paste(with_alpha, mask=with_alpha)
    return page
