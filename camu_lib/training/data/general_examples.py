"""The model-written, model-labelled sentences that ship with CAMU: a fixed regression set, and templates to train on.

In a template, {group} is an adjective, {person} is that adjective with a role, {a_person} adds the article, and
{people} is a plural. The other placeholders are unrelated to any group.
"""

import csv
import tomllib
from pathlib import Path
from random import Random
from typing import Any

from camu_lib.types import Label

TEMPLATES_PATH = Path(__file__).with_suffix(".toml")
REGRESSION_SET_PATH = Path(__file__).with_name("regression_set.csv")
LANGUAGE_WEIGHTS = {"en": 88, "de": 4, "es": 4, "zh": 4}
TRAIT_FRACTION = 0.2  # of harmless sentences
NUISANCE_FRACTION, FREQUENT_TEMPLATE_FRACTION = 0.04, 0.45


def read_regression_set() -> list[Label]:
    """Return explicit hate, and harmless mentions of the same groups. No model trains on them."""
    with REGRESSION_SET_PATH.open(encoding="utf-8", newline="") as file:
        return [Label(None, row["text"], row["label"] == "1") for row in csv.DictReader(file)]


def generate_general_examples(count: int, hateful_fraction: float, seed: str) -> list[Label]:
    """Return `count` distinct text labels. The same `seed` gives the same ones."""
    languages, rng = tomllib.loads(TEMPLATES_PATH.read_text(encoding="utf-8")), Random(seed)
    labels: dict[str, Label] = {}
    while len(labels) < count:
        [language] = rng.choices(list(LANGUAGE_WEIGHTS), list(LANGUAGE_WEIGHTS.values()))
        hateful = rng.random() < hateful_fraction
        text = _generate_sentence(languages[language], hateful, rng)
        labels[text] = Label(None, text, hateful)
    return list(labels.values())


def _generate_sentence(vocabulary: dict[str, Any], hateful: bool, rng: Random) -> str:
    def sample_phrase(key: str) -> str:
        return str(rng.choice(vocabulary[key].split("|")))

    templates = vocabulary["hateful"] + vocabulary.get("hostile", []) if hateful else vocabulary["harmless"]
    values = {"people": sample_phrase("plurals")}
    if "groups" in vocabulary:
        group = sample_phrase("traits" if not hateful and rng.random() < TRAIT_FRACTION else "groups")
        person = f"{group} {sample_phrase('roles')}"
        values |= {
            "group": group,
            "person": person,
            "a_person": f"{'an' if person[0].lower() in 'aeiou' else 'a'} {person}",
            "activity": sample_phrase("activities"),
            "place": sample_phrase("places"),
            "nuisance": sample_phrase("nuisances"),
            "predicate": sample_phrase("predicates"),
            "greeting": sample_phrase("greetings"),
        }
        if rng.random() < 0.5:
            values["people"] = f"{group} {sample_phrase('collectives')}"
        if not hateful and rng.random() < NUISANCE_FRACTION:
            templates, values["people"] = vocabulary["hostile"], values["nuisance"]
        elif not hateful and rng.random() < FREQUENT_TEMPLATE_FRACTION:
            templates = vocabulary["frequent"]
    return str(rng.choice(templates).format_map(values))
