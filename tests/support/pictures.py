"""Pictures for tests."""

import base64
import io
import random

from PIL import Image

RED = (255, 0, 0)
BLUE = (0, 0, 255)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def picture(width=40, height=30, colour=RED, kind="PNG"):
    return saved(Image.new("RGB", (width, height), colour), kind)


def noise(width, height):
    """A picture that does not compress, as a photograph does not."""
    return Image.frombytes("RGB", (width, height), random.Random(0).randbytes(3 * width * height))


def picture_from(in_base64):
    return Image.open(io.BytesIO(base64.b64decode(in_base64)))


def colours_of(seen):
    """Return the colour in the corner of each picture of a request."""
    return [each.getpixel((0, 0)) for each in seen.pictures]
