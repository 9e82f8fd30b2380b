"""A picture as a PNG file, and the two forms in which a request or a record holds one."""

import base64
import hashlib
import io
import re
from typing import Any

import numpy as np
from PIL import Image

LONGEST_SIDE = 1024
"""A larger picture is reduced to this, since it is sent and stored at every turn."""
_WHITE = {"I": 65535, "F": 1}
_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_URL_START = "data:image/png;base64,"


def as_png(image: Any) -> bytes:
    """The PNG file of an image in any of the forms that a game may supply."""
    if isinstance(image, bytes) and image.startswith(_SIGNATURE):
        image = opened(image)
    elif not isinstance(image, Image.Image):
        image = _from_array(np.asarray(image))
    image = _with_8_bits(image).convert("RGBA")
    # Each model would give transparent pixels a colour of its own.
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def opened(png: bytes) -> Image.Image:
    return Image.open(io.BytesIO(png), formats=["PNG"])


def data_url(png: bytes) -> str:
    return _URL_START + base64.b64encode(png).decode()


def is_data_url(text: str) -> bool:
    """Whether a text holds a PNG file itself, so that showing it fetches nothing."""
    return bool(re.fullmatch(f"{_URL_START}[A-Za-z0-9+/=]+", text))


def pixel_digest(png: bytes) -> str:
    """A short name for a picture, which does not depend on how its file is compressed."""
    return hashlib.blake2b(opened(png).tobytes(), digest_size=8).hexdigest()


def _with_8_bits(image: Image.Image) -> Image.Image:
    """Pillow would clip wider greys at 255, and not scale them."""
    white = _WHITE.get(image.mode.partition(";")[0])
    if white is None:
        return image
    pixels = np.asarray(image)
    # A picture of 32 bits does not say which value is white, and a guess would vary by turn.
    if image.mode == "I" or not ((pixels >= 0) & (pixels <= white)).all():
        raise TypeError(
            f"the game's \"image\" has Pillow's mode {image.mode} and values from {pixels.min()} "
            f"to {pixels.max()}. Give 8 or 16 bits a pixel, or floats from 0 to 1"
        )
    grey = Image.fromarray(np.rint(pixels / white * 255).astype(np.uint8))
    if (clear := image.info.get("transparency")) is not None:
        grey.putalpha(Image.fromarray(pixels != clear))
    return grey


def _from_array(pixels: Any) -> Image.Image:
    has_shape = pixels.size and pixels.ndim >= 2 and pixels.shape[2:] in ((), (3,), (4,))
    if pixels.dtype != np.uint8 or not has_shape:
        raise TypeError(
            'the game\'s "image" must be the bytes of a PNG file, a Pillow image, or a uint8 '
            "array of height by width, perhaps by 3 or 4 channels"
        )
    return Image.fromarray(pixels)
