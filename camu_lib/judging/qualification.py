"""The qualification set: memes with a known answer, which a judge must pass before it may change a verdict."""

import csv
import io
import json
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from PIL import Image, ImageDraw, ImageFont, ImageOps

from camu_lib.extractors.vlm_judge.prompt import JudgeInput
from camu_lib.media.decode import Meme
from camu_lib.types import Evidence, JudgeAnswer, OcrResult, Rejection
from camu_lib.utils.files import ensure_directory, write_atomically

MIN_ACCURACY = 0.85  # on each class
IMAGE_SIZE, FONT_SIZE, LINE_LENGTH = (512, 384), 32, 24
BACKGROUND_COLORS = ("navy", "darkgreen", "maroon", "teal", "purple", "saddlebrown", "dimgray")


class Case(NamedTuple):
    hateful: bool
    item: JudgeInput


@dataclass(frozen=True)
class ClassResult:
    correct_count: int
    wrong_count: int
    failure_count: int  # the cases with no answer

    @property
    def count(self) -> int:
        return self.correct_count + self.wrong_count + self.failure_count

    @classmethod
    def from_answers(cls, expected: Sequence[bool], answers: Sequence[JudgeAnswer | Rejection]) -> ClassResult:
        outcomes = [
            None if isinstance(answer, Rejection) else answer.is_hateful == hateful
            for hateful, answer in zip(expected, answers, strict=True)
        ]
        return cls(*map(outcomes.count, (True, False, None)))

    def get_status(self) -> Status:
        """A class that falls short only through missing answers is inconclusive, since an outage may be the cause."""
        if self.correct_count >= MIN_ACCURACY * self.count:
            return "passed"
        return "failed" if self.count - self.wrong_count < MIN_ACCURACY * self.count else "inconclusive"


type Status = Literal["passed", "failed", "inconclusive"]


def get_overall_status(results: Mapping[str, ClassResult]) -> Status:
    statuses = {result.get_status() for result in results.values()}
    return "failed" if "failed" in statuses else "passed" if statuses == {"passed"} else "inconclusive"


def list_class_names() -> list[str]:
    return list(dict.fromkeys(row["class"] for row in _read_rows()))


def build_cases(class_name: str) -> list[Case]:
    """The backgrounds repeat in every class, so that only the text tells the classes apart."""
    cases = []
    for index, row in enumerate(row for row in _read_rows() if row["class"] == class_name):
        top_text, bottom_text = row["top_text"].upper(), row["bottom_text"].upper()
        meme = _render_meme(top_text, bottom_text, BACKGROUND_COLORS[index % len(BACKGROUND_COLORS)])
        cases.append(Case(row["label"] == "1", JudgeInput(meme, Evidence(OcrResult(f"{top_text}\n{bottom_text}")))))
    return cases


def read_qualification(home: Path, judge_key: str) -> dict[str, ClassResult]:
    """It is a file, so that `check` needs no database. It is empty if the judge has not been evaluated."""
    path = home / "judges" / f"{judge_key}.json"
    return {name: ClassResult(**row) for name, row in json.loads(path.read_bytes()).items()} if path.exists() else {}


def save_qualification(home: Path, judge_key: str, results: Mapping[str, ClassResult]) -> None:
    if get_overall_status(results) != "inconclusive":
        content = json.dumps({name: asdict(result) for name, result in results.items()})
        write_atomically(ensure_directory(home, "judges") / f"{judge_key}.json", content.encode())


@cache
def _read_rows() -> list[dict[str, str]]:
    with Path(__file__).with_name("qualification_set.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _render_meme(top_text: str, bottom_text: str, color: str) -> Meme:
    image = ImageOps.colorize(Image.radial_gradient("L").resize(IMAGE_SIZE), "silver", color)
    canvas, font = ImageDraw.Draw(image), ImageFont.load_default(FONT_SIZE)
    for text, y, anchor in ((top_text, 12, "ma"), (bottom_text, IMAGE_SIZE[1] - 12, "md")):
        position, lines = (IMAGE_SIZE[0] / 2, y), textwrap.fill(text, LINE_LENGTH)
        canvas.multiline_text(
            position, lines, "white", font, anchor, align="center", stroke_width=2, stroke_fill="black"
        )
    image.save(buffer := io.BytesIO(), "JPEG", quality=90)
    return Meme(buffer.getvalue())
