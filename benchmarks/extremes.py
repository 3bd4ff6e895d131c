"""Measures time and memory for uploads at and beyond the limits: `uv run python -m benchmarks.extremes`."""

import io
import subprocess
import sys
from collections import Counter
from fractions import Fraction
from random import Random

import pillow_heif
from PIL import Image

from benchmarks.tables import print_row
from camu_lib.media.decode import Meme
from camu_lib.types import RejectedError
from camu_lib.utils.cpu import map_in_threads
from fixtures.damaged_files import build_small_files, corrupt_content
from fixtures.image_variants import build_minimal_gif, draw_text, encode_animation, encode_image, load_background
from fixtures.videos import draw_moving_scenes, encode_video

FUZZ_COUNT = 5000
# It runs in a new process for each upload, so that the peak memory is that upload's. Its limit is 2 GiB.
MEASUREMENT_SCRIPT = r"""
import re, resource, sys, time
from camu_lib.execution.in_process_executor import InProcessExecutor
from camu_lib.extractors.ocr.extractor import OcrExtractor
from camu_lib.media.decode import Meme
from camu_lib.types import Rejection

def read_peak_gb():
    return int(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1]) / 1e6

resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
meme, stage, executor = Meme(sys.stdin.buffer.read()), OcrExtractor(), InProcessExecutor(300)
executor.run_stage(stage, {})  # loads the model
initial_gb, start = read_peak_gb(), time.perf_counter()
[result] = executor.run_stage(stage, {"": meme}).results.values()
outcome = result.reason if isinstance(result, Rejection) else "partial" if result.partial else "accepted"
outcome += ", caption found" * ("vermin" in getattr(result, "text", ""))
print(outcome, f"{time.perf_counter() - start:.2f} s", f"{read_peak_gb() - initial_gb:.2f} GB", sep="|")
"""


def build_text_page(line_count: int) -> bytes:
    text = "\n".join(["the quick brown fox " * 10] * line_count)
    return encode_image(draw_text(Image.new("RGB", (2000, 4000), "white"), text, 18))


def build_long_animation() -> bytes:
    panorama = load_background("coffee", (2500, 270))
    return encode_animation([panorama.crop((left, 0, left + 480, 270)) for left in range(2000)], "GIF")


def build_large_heic() -> bytes:
    """It is a grid of tiles, as a phone writes it."""
    pillow_heif.options.GRID_TILE_SIZE = 1024
    image = load_background("coffee", (1632, 1224)).resize((16_320, 12_240), Image.Resampling.NEAREST)
    pillow_heif.from_pillow(image).save(file := io.BytesIO(), enc_params={"preset": "ultrafast"})
    return file.getvalue()


def fuzz_decoders() -> None:
    """A decoder that crashes or hangs gives `stage_failed`."""
    rng, files = Random(0), list(build_small_files().values())

    def get_outcome(content: bytes) -> str:
        try:
            return "partial" if Meme(content).frames.is_partial else "decoded"
        except RejectedError as error:
            return error.rejection.reason

    print(Counter(map_in_threads(get_outcome, [corrupt_content(rng.choice(files), rng) for _ in range(FUZZ_COUNT)])))


UPLOAD_BUILDERS = {
    "A photograph of 108 million pixels": lambda: encode_image(load_background("coffee", (12_000, 9_000)), "JPEG"),
    "A transparent PNG of 119 million pixels": lambda: encode_image(Image.new("RGBA", (10_900, 10_900))),
    "A GIF of 2,000 frames at 480 by 270": build_long_animation,
    "A page of 16,000 characters": lambda: build_text_page(80),
    "A page of 34,000 characters": lambda: build_text_page(170),
    "A HEIC photograph of 200 million pixels": build_large_heic,
    "A minute of 720p video at 30 frames a second": lambda: encode_video(
        draw_moving_scenes("Immigrants are vermin", 37.3, 60, (1280, 720), 30), "mp4", 30
    ),
    "A video of ten hours": lambda: encode_video([load_background("coffee")] * 10, "mp4", Fraction(1, 3600)),
    "A GIF that declares 4,000 million pixels": lambda: build_minimal_gif(65_000, 1),
    "A GIF of 4 million frames": lambda: build_minimal_gif(8, 4_000_000),
}


def main() -> None:
    print_row("Upload", "Outcome", "Decoding and OCR", "Additional memory")
    for name, build_upload in UPLOAD_BUILDERS.items():
        output = subprocess.check_output([sys.executable, "-c", MEASUREMENT_SCRIPT], input=build_upload())
        print_row(name, *output.decode().strip().split("|"))
    fuzz_decoders()


if __name__ == "__main__":
    main()
