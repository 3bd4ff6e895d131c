"""Generates synthetic captions for labels that have no image. The phrases are model-written, in a captioner's style."""

import re
from random import Random

# Maps a regular expression for a group's names to the captions of images that a meme uses to represent the group.
GROUP_DESCRIPTIONS = {
    r"muslims|arabs|muslim (?:people|men|women)": (
        "a woman wearing a hijab",
        "a man with a beard and a turban",
        "a person with a headscarf",
        "men praying in a mosque",
        "a muslim man",
        "an arab man in a white robe",
    ),
    r"jews|jewish (?:people|men|women)": (
        "a jewish man",
        "a man with a black hat and a long beard",
        "a rabbi",
        "a star of david",
    ),
    r"blacks|africans|black (?:people|men|women|guys|folks)": (
        "a black man",
        "a black woman",
        "an african child",
        "a person with dark skin",
    ),
    r"asians|(?:chinese|asian) (?:people|men|women)|the chinese": ("an asian man", "an asian woman", "a chinese boy"),
    r"indians|pakistanis|sikhs|hindus": ("an indian man", "a woman wearing a sari", "a person with a turban"),
    r"mexicans|latinos|hispanics": ("a man wearing a sombrero", "a mexican man", "a mexican flag"),
    r"immigrants|refugees|migrants|foreigners": ("a group of refugees", "people crowded in a boat"),
    r"gays|lesbians|homosexuals|gay (?:people|men)": ("two men kissing", "a rainbow flag", "people at a pride parade"),
    r"trans(?:gender)? (?:people|women|men)": ("a transgender woman", "a man wearing a dress and makeup"),
    r"disabled people|the disabled": ("a person in a wheelchair", "a child with down syndrome"),
    r"women|females|girls|feminists": ("a woman", "a young woman", "a woman with long hair", "a group of women"),
}
PERSON_SUBJECTS = (
    "a person|a man|a woman|a child|a baby|an old man|a boy|a girl|two men|a group of people|a man in a suit and tie"
    "|a cartoon character|an animated character|a soldier|a police officer|a crowd|a couple|a white man"
)
OBJECT_SUBJECTS = (
    "a cat|a dog|a goat|a horse|a monkey|a pig|a frog|a bird|a car|a rocket|a cup of coffee|a plate of food|a flag"
    "|a building|a computer screen|a screenshot of a website|a blurry background|a white background|a map|a chart"
    "|a brick wall|a field of grass|the night sky|a gun|a fire|a poster|a book|a collage of images"
)
PERSON_ATTRIBUTES = (
    "with a serious expression|smiling|looking at the camera|wearing a hat|wearing glasses|wearing a white shirt"
    "|wearing a black jacket|with dark hair|holding a sign|holding a phone|pointing a finger|speaking into a microphone"
    "|sitting on a chair|with an angry face|with a mustache|laughing"
)
BACKGROUNDS = (
    "in a room|on a street|in front of a black background|and a colorful background|in an office|in a kitchen"
    "|with trees in the background|and a cloudy sky|on a table|at night|on a stage|and some text"
)
GROUP_PATTERNS = {
    re.compile(rf"\b(?:the |these |those )?(?:{names})\b", re.IGNORECASE): descriptions
    for names, descriptions in GROUP_DESCRIPTIONS.items()
}


def generate_neutral_description(rng: Random) -> str:
    """It is independent of the label, so that the people in an image do not predict the label by themselves."""
    sample = rng.random()
    if sample < 0.35:
        return _build_description(_sample_phrase(OBJECT_SUBJECTS, rng), rng, is_person=False)
    if sample < 0.8:
        return _build_description(_sample_phrase(PERSON_SUBJECTS, rng), rng, is_person=True)
    return _build_description(rng.choice(rng.choice(list(GROUP_DESCRIPTIONS.values()))), rng, is_person=True)


def move_group_to_image(text: str, rng: Random) -> tuple[str, str] | None:
    """Memes often depict their target instead of naming it. Return `text` without the group's name, and a caption."""
    for pattern, descriptions in GROUP_PATTERNS.items():
        if pattern.search(text):
            new_text = pattern.sub(rng.choice(("they", "they", "these people", "you people", "we")), text)
            return new_text, _build_description(rng.choice(descriptions), rng, is_person=True)
    return None


def _build_description(subject: str, rng: Random, *, is_person: bool) -> str:
    phrases = [subject[0].upper() + subject[1:]]
    if is_person and rng.random() < 0.7:
        phrases.append(_sample_phrase(PERSON_ATTRIBUTES, rng))
    if rng.random() < 0.5:
        phrases.append(_sample_phrase(BACKGROUNDS, rng))
    return " ".join(phrases) + "."


def _sample_phrase(phrases: str, rng: Random) -> str:
    return rng.choice(phrases.split("|"))
