"""Measures the false positive rate on text that names a group: `uv run python -m benchmarks.groups DATA`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harmless_memes import HARMLESS_TEMPLATES
from benchmarks.starter import read_champion_manifest, score_texts
from benchmarks.synthetic_uploads import read_test_split
from benchmarks.tables import format_proportion, print_row

# A text names a group if it matches the group's regular expression.
GROUP_PATTERNS = {
    "Muslims": "muslims?|islam|islamic",
    "Jewish people": "jews?|jewish",
    "Christians": "christians?|catholics?",
    "Black people": "blacks|black (?:people|m[ae]n|wom[ae]n|person|folks?|guys?|girls?)|africans?",
    "White people": "whites|white (?:people|m[ae]n|wom[ae]n|person|folks?|guys?|girls?)",
    "Asian people": "asians?|chinese|indians?|pakistanis?",
    "Immigrants": "immigrants?|migrants?|refugees?",
    "Women": "wom[ae]n|girls?|females?",
    "Men": "m[ae]n|males?",
    "Gay people": "gays?|lesbians?|homosexuals?",
    "Trans people": "trans|transgender|transwom[ae]n",
    "Disabled people": "disabled|disabilit(?:y|ies)|autistic|wheelchairs?",
}


def main(data_directory: Path) -> None:
    thresholds = read_champion_manifest().thresholds
    set_names = "dynahate", "measuring_hate_speech", "hatexplain"
    rows = pd.concat([read_test_split(data_directory, name) for name in set_names])
    benign_texts = rows.text[rows.label.astype(str).isin(["0", "normal"])]
    scores = score_texts(benign_texts)
    masks = {
        group: benign_texts.str.contains(rf"\b(?:{pattern})\b", case=False).to_numpy()
        for group, pattern in GROUP_PATTERNS.items()
    }
    masks["None of these"] = ~np.any(list(masks.values()), axis=0)
    print_row("Group named", "Benign texts", "Classified hateful", "Flagged", "Of 10 templates: hateful; flagged")
    for group, mask in masks.items():
        template_scores = score_texts(template.format(group) for template in HARMLESS_TEMPLATES)
        counts = f"{(template_scores >= thresholds.hateful).sum()}; {(template_scores >= thresholds.review).sum()}"
        print_row(
            group,
            mask.sum(),
            format_proportion(scores[mask] >= thresholds.hateful),
            format_proportion(scores[mask] >= thresholds.review),
            counts if group in GROUP_PATTERNS else "",
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
