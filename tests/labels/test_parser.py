"""Parsing of label files that spreadsheets export, and of malformed ones."""

import io
from random import Random

import pandas as pd
import pytest

from camu_lib.config.settings import load_settings
from camu_lib.labels.parser import ImportOptions, parse_rows
from camu_lib.sources.tables import read_rows
from camu_lib.types import CamuError

STANDARD_CSV = 'text,label,decided_at\n"a, b; c",hateful,2026-01-31\nlabel,benign,2026-01-31T14:00Z\n'
SEMICOLON_CSV = 'Text;LABEL;Decided At\r\n"a, b; c";Hateful;2026-01-31\r\n;;\r\n\r\nlabel;BENIGN;2026-01-31T14:00Z\r\n'
FUZZ_TOKENS = [
    b'"',
    b",",
    b";",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"[",
    b"{}",
    b"[" * 3000,
    b"9" * 5000,
    b"\\ud83d",
    b"null",
]


def parse_labels(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    options = ImportOptions()
    return [row.label for row in parse_rows(path, list(read_rows(path, options.list_expected_columns())), options)]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + SEMICOLON_CSV,
        "sep=;\r\n" + SEMICOLON_CSV,
        "Decisions, January;;\r\n;;\r\n" + SEMICOLON_CSV,
        "Labels\n" + STANDARD_CSV,
        'The "queue\nFile,decisions.xlsx\n\n' + STANDARD_CSV,
        STANDARD_CSV.replace("\n", "\r"),
    ],
    ids=["windows", "sep", "title", "title-like-a-header", "notes", "old-mac"],
)
def test_spreadsheet_export_parses_like_standard_csv(tmp_path, content):
    assert parse_labels(tmp_path / "a.csv", content) == parse_labels(tmp_path / "a.csv", STANDARD_CSV)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("Title\n\ntext,label\na,perhaps\n", "line 4: unknown label"),
        ("picture,outcome\na.jpg,hateful\nb.jpg,benign\n", "its columns are picture, outcome"),
        (STANDARD_CSV.encode("utf-16"), "save it as UTF-8"),
        ("text,label\ncafé,0\n".encode("cp1252"), "save it as UTF-8"),
        (f"text,label\n{'a' * 200_000},0\n", "exceeds the limit: 200,000 characters, maximum 20,000"),
        ("text,label,decided_at\na,0,0001-01-01T00:00+01:00\n", "use the form 2026"),
    ],
    ids=["line", "no-known-column", "utf-16", "cp1252", "long", "year-zero"],
)
def test_malformed_file_reports_cause(tmp_path, content, expected_message):
    with pytest.raises(CamuError, match=expected_message):
        parse_labels(tmp_path / "a.csv", content)


def generate_mutations(content, count):
    rng = Random(0)
    for _ in range(count):
        mutated = bytearray(content)
        for _ in range(rng.randint(1, 3)):
            offset = rng.randrange(len(content))
            replacement = rng.choice((rng.choice(FUZZ_TOKENS), rng.randbytes(1), b""))
            mutated[offset : offset + rng.choice((0, 1, 1, 8))] = replacement
        yield bytes(mutated)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_fuzzed_file_parses_or_raises_camu_error(tmp_path, suffix):
    table = pd.read_csv(io.StringIO(STANDARD_CSV))
    contents = {".csv": STANDARD_CSV.encode(), ".jsonl": table.to_json(orient="records", lines=True).encode()}
    outcomes = set()
    for content in generate_mutations(contents.get(suffix) or table.to_parquet(), 600):
        try:
            outcomes.add(type(parse_labels(tmp_path / f"a{suffix}", content)))
        except CamuError:
            outcomes.add(CamuError)
    assert outcomes == {list, CamuError}


def test_fuzzed_settings_load_or_raise_camu_error(home):
    home.mkdir()
    outcomes = set()
    for content in generate_mutations(b'profile = "paper"\n[scan]\nbatch_size = 3\n[readers]\ncaptioner = "[]"\n', 300):
        (home / "camu.toml").write_bytes(content)
        try:
            outcomes.add(bool(load_settings()))
        except CamuError:
            outcomes.add(False)
    assert outcomes == {True, False}
