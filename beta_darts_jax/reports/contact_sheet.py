"""A picture with a row of training images for each class."""

import functools
import io
import math
from pathlib import Path

from matplotlib import font_manager, ft2font
from PIL import Image, ImageDraw, ImageFont

from beta_darts_jax.data.decoding import decode, to_picture
from beta_darts_jax.data.listing import TRAIN
from beta_darts_jax.data.own import OwnData
from beta_darts_jax.formats.atomic import write_atomically

_TILE, _GAP, _CAPTION, _LETTERS = 96, 4, 24, 60
_ROWS, _PER_CLASS, _MOST_CLASSES = 20, 8, 100


def write_contact_sheet(path: Path, data: OwnData, shape: tuple[int, ...]) -> None:
    names, train = data.listing.class_names[:_MOST_CLASSES], data.indices(TRAIN)
    columns = math.ceil(len(names) / _ROWS)
    rows, per_class = math.ceil(len(names) / columns), _PER_CLASS if columns < 3 else 4
    width, height = per_class * (_TILE + _GAP) + 3 * _GAP, _CAPTION + _TILE + _GAP
    sheet = Image.new("RGB", (columns * width, rows * height + _GAP), "white")
    for label, name in enumerate(names):
        left, top = label // rows * width + 2 * _GAP, label % rows * height
        strip = Image.new("RGB", (width - 3 * _GAP, _CAPTION), "white")
        text, font = caption(label, name)
        ImageDraw.Draw(strip).text((0, _CAPTION - 6), text, "black", font, "ls")
        sheet.paste(strip, (left, top))
        for place, index in enumerate(train[data.listing.labels[train] == label][:per_class]):
            pixels = decode(data.listing.example(index), shape, None, data.tones)
            filtering = Image.Resampling.NEAREST if shape[0] < _TILE else Image.Resampling.LANCZOS
            tile = to_picture(pixels).resize((_TILE, _TILE), filtering)
            sheet.paste(tile, (left + place * (_TILE + _GAP), top + _CAPTION))
    sheet.save(content := io.BytesIO(), Image.registered_extensions()[path.suffix.lower()])
    write_atomically(path, content.getvalue())


def caption(label: int, name: str) -> tuple[str, ImageFont.FreeTypeFont]:
    """The class's number, and its name too if an installed font has all its letters."""
    texts = [f"class {label}: {name[:_LETTERS]}"] * (name != str(label)) + [f"class {label}"]
    return next(
        (text, font) for text in texts for file in _font_files() if (font := _font_for(file, text))
    )


@functools.cache
def _font_files() -> list[str]:
    """Matplotlib's own first. A last-resort font has a box for every letter."""
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda f: (f.style != "normal", f.fname))
    files = [font.fname for font in fonts if "Last Resort" not in font.name]
    return list(dict.fromkeys([str(font_manager.findfont("DejaVu Sans")), *files]))


def _font_for(file: str, text: str) -> ImageFont.FreeTypeFont | None:
    try:
        return ImageFont.truetype(file, 14) if set(map(ord, text)) <= _letters(file) else None
    except OSError, RuntimeError:
        return None


@functools.cache
def _letters(file: str) -> frozenset[int]:
    return frozenset(ft2font.FT2Font(file).get_charmap())
