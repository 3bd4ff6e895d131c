"""Checks docs/settings.md against the settings classes."""

from docs.make_settings_reference import (
    PAGE_PATH,
    build_settings_reference,
    list_section_fields,
    list_sections,
    list_top_level_fields,
)


def test_settings_reference_is_current():
    assert PAGE_PATH.read_text(encoding="utf-8") == build_settings_reference(), (
        "regenerate the page with `uv run python -m docs.make_settings_reference`"
    )


def test_every_setting_has_description():
    fields = list_top_level_fields()
    for section_name in list_sections():
        fields |= list_section_fields(section_name)
    assert {"profile", "scan.depth", "training.seed"} <= fields.keys()
    assert [name for name, field in fields.items() if not field.description] == []


def test_every_section_has_docstring():
    assert [name for name, section in list_sections().items() if not section.__doc__] == []
