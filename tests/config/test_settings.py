import pytest

from camu_lib.config.settings import load_settings
from camu_lib.types import CamuError


def test_arguments_override_variables_and_variables_override_the_file(home, monkeypatch):
    home.mkdir()
    (home / "camu.toml").write_text('\ufeff[Scan]\r\nDEPTH = "full"\r\nbatch_size = 3\r\nsource = "file"\r\n')
    monkeypatch.setenv("CAMU_SCAN__BATCH_SIZE", "4")
    monkeypatch.setenv("CAMU_SCAN__SOURCE", "variable")
    scan = load_settings(scan={"source": "flag"}).scan
    assert (scan.depth, scan.batch_size, scan.source) == ("full", 4, "flag")


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("[scan]\ndeep = true", "scan.deep: unknown setting"),
        ("colour = 1", "colour: unknown setting"),
        ("[thresholds]\nhateful = 70", "thresholds.hateful"),
        ("[thresholds]\nhateful = nan", "thresholds.hateful"),
        ("[thresholds]\nhateful = 0.2\nreview = 0.5", "review must not be above hateful"),
        ('profile = ["paper"]', "profile: Input should be"),
        ('[readers]\ncaptioner = ["a/best", "b/best"]', "a unique directory or repository name"),
        ("[scan]\ndepth = 'full'\nDepth = 'auto'", "a key twice"),
        ('[scan]\nsource = "C:\\Users\\me"', "line 2"),
        ('[readers]\nscripts = ["klingon"]', "one of arabic, cyrillic"),
        ("[scan", "not valid UTF-8 TOML"),
        ('home = "elsewhere"', "CAMU_HOME"),
    ],
)
def test_an_invalid_file_names_the_cause(home, toml, cause):
    home.mkdir()
    (home / "camu.toml").write_text(toml)
    with pytest.raises(CamuError, match=cause):
        load_settings()


@pytest.mark.parametrize("name", ["camu.toml.txt", "CAMU.TOML"])
def test_a_misnamed_file_is_an_error(home, name):
    home.mkdir()
    (home / name).touch()
    with pytest.raises(CamuError, match=r"rename it to camu\.toml"):
        load_settings()


def test_a_profile_and_a_preset_give_defaults_that_the_user_can_override(home, monkeypatch):
    home.mkdir()
    (home / "camu.toml").write_text('profile = "paper"\npreset = "paper"\n[readers]\ncaption_tokens = 9\n')
    monkeypatch.setenv("CAMU_TRAINING__EPOCHS", "2")
    settings = load_settings()
    assert (settings.readers.caption_tokens, settings.readers.detection_threshold) == (9, 0.4)
    assert (settings.model.clip, settings.model.patch_grid) == ("xlm-roberta-large-ViT-H-14", 0)
    assert (settings.training.epochs, settings.training.batch_size * settings.training.accumulate) == (2, 512)
    assert not settings.gemini.model


@pytest.mark.parametrize(("value", "expected"), [("a/b@c", ("a/b@c",)), ('["x", "y"]', ("x", "y")), ("", ())])
def test_the_captioner_is_one_name_or_a_list(monkeypatch, value, expected):
    monkeypatch.setenv("CAMU_READERS__CAPTIONER", value)
    assert load_settings().readers.captioner == expected


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"model": {"clip": ""}}, "model.clip"),
        ({"sources": {"a": {"uri": "uploads", "queue_url": "https://queue"}}}, "queue_url needs a uri"),
        ({"sources": {name: {"uri": f"s3://{name}", "queue_url": "https://queue"} for name in "ab"}}, "same queue_url"),
        ({"thresholds": {"review": 0.6}, "sources": {"a": {"uri": "a", "thresholds": {"hateful": 0.5}}}}, "sources.a"),
    ],
)
def test_settings_that_cannot_work_are_refused(overrides, expected):
    with pytest.raises(CamuError, match=expected):
        load_settings(**overrides)
