"""Pictures of more than 8 bits a pixel."""

import io

import numpy as np
import pytest
from PIL import Image

from games.pictures.png import as_png, opened

GREYS = np.array([[0, 51, 204, 255]])


def png_of(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("image", "greys"),
    [
        (Image.fromarray((GREYS * 257).astype("<u2")), [0, 51, 204, 255]),
        (Image.fromarray((GREYS * 257).astype(">u2")), [0, 51, 204, 255]),
        (Image.fromarray((GREYS / 255).astype("f4")), [0, 51, 204, 255]),
        (png_of((GREYS * 257).astype("u2")), [0, 51, 204, 255]),
        (png_of((GREYS * 257).astype("u2"), transparency=51 * 257), [0, 255, 204, 255]),
    ],
    ids=range(5),
)
def test_wide_greys_are_scaled(image, greys):
    assert np.asarray(opened(as_png(image))).tolist() == [[[grey] * 3 for grey in greys]]


@pytest.mark.parametrize(
    "pixels", [GREYS.astype("f4"), GREYS.astype("i4"), np.full((1, 1), np.nan, "f4")]
)
def test_a_picture_whose_white_is_unknown_is_refused(pixels):
    with pytest.raises(TypeError, match="floats from 0 to 1"):
        as_png(Image.fromarray(pixels))
