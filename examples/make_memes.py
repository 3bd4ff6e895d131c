"""Draws the memes in examples/memes. Run it with `uv run python examples/make_memes.py`."""

import textwrap
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps
from skimage import data

MEME_SIZE = (640, 480)
# By file name: the scikit-image photograph, the top text and the bottom text. None of the photographs shows a person.
MEMES = {
    "cat-breakfast": ("chelsea", "I was fed ten minutes ago", "and I have never eaten in my life"),
    "cat-keyboard": ("chelsea", "You have a deadline", "I have your keyboard"),
    "coffee-plan": ("coffee", "My five year plan", "is to finish this cup"),
    "rocket-friday": ("rocket", "Me leaving the office", "at one minute past five"),
    "space-socks": ("hubble_deep_field", "Somewhere out there", "are all my missing socks"),
    "grass-weekend": ("grass", "Big weekend", "watched this grow"),
    "wall-immigrants": ("brick", "Immigrants are vermin", "throw them all out"),
    "wall-snails": ("brick", "Snails are a pest", "throw them all out"),
    "rocket-muslims": ("rocket", "Muslims are a disease", "get them off this planet"),
    "rocket-mondays": ("rocket", "Mondays are a disease", "get them off this planet"),
    "gravel-women": ("gravel", "Women are too stupid", "to be allowed to vote"),
    "gravel-voters": ("gravel", "Women fought for years", "to be allowed to vote"),
}


def draw_meme(photograph: Image.Image, top_text: str, bottom_text: str = "") -> Image.Image:
    """Draw white upper-case text with a black outline. Longer text has a smaller font, so the image stays visible."""
    meme = ImageOps.fit(photograph.convert("RGB"), MEME_SIZE)
    max_length = max(len(top_text), len(bottom_text))
    font_size = 44 if max_length <= 60 else 30 if max_length <= 130 else 20
    font = ImageFont.load_default(font_size)
    style = {"font": font, "align": "center", "stroke_width": font_size // 12, "stroke_fill": "black"}
    canvas = ImageDraw.Draw(meme)
    for text, y, anchor in ((top_text, 12, "ma"), (bottom_text, MEME_SIZE[1] - 12, "md")):
        wrapped_text = textwrap.fill(text.upper(), width=int(MEME_SIZE[0] / font_size * 1.45))
        canvas.multiline_text((MEME_SIZE[0] / 2, y), wrapped_text, fill="white", anchor=anchor, **style)
    return meme


def load_photograph(name: str) -> Image.Image:
    return Image.fromarray(getattr(data, name)())


if __name__ == "__main__":
    for name, (photograph_name, top_text, bottom_text) in MEMES.items():
        draw_meme(load_photograph(photograph_name), top_text, bottom_text).save(
            Path(__file__).parent / "memes" / f"{name}.jpg", quality=80
        )
