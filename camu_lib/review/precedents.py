"""What moderators decided before: on the same author's uploads, and on memes with nearly the same text."""

from pathlib import Path
from typing import Any, NamedTuple

from camu_lib.store.database import fetch_records
from camu_lib.store.snapshot import open_snapshot

MAX_LABEL_COUNT = 20_000
MAX_NEIGHBOR_COUNT = 3
MIN_SIMILARITY = 0.6  # the cosine of TF-IDF character 4-grams
TEXT_PREFIX_LENGTH = 400  # characters
AUTHORS_SQL = """
    SELECT metadata ->> ?, (count(*) FILTER (verdict = 'hateful'), count(*) FILTER (verdict = 'benign'))
    FROM verdicts WHERE confirmed GROUP BY 1
"""
DECIDED_MEMES_SQL = f"""
    SELECT DISTINCT ON (sha256) sha256, uri, label, l.rule_id, v.text[:{TEXT_PREFIX_LENGTH}] AS text
    FROM (FROM labels WHERE NOT disputed ORDER BY decided_at DESC LIMIT {MAX_LABEL_COUNT}) l
    JOIN (FROM verdicts WHERE confirmed AND NOT quarantined) v USING (sha256) WHERE length(v.text) >= 8
"""


class AuthorRecord(NamedTuple):
    hateful_count: int = 0
    benign_count: int = 0


class Precedents:
    """They are as of one snapshot."""

    def __init__(self, home: Path, author_field: str) -> None:
        with open_snapshot(home) as db:
            self._authors = dict(db.execute(AUTHORS_SQL, [author_field]).fetchall())
            self._memes = fetch_records(db, DECIDED_MEMES_SQL)
        if self._memes:
            from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

            self._vectorizer = HashingVectorizer(
                analyzer="char_wb", ngram_range=(4, 4), alternate_sign=False, norm=None
            )
            counts = self._vectorizer.transform([meme["text"] for meme in self._memes])
            self._transformer = TfidfTransformer().fit(counts)
            self._matrix = self._transformer.transform(counts).T.tocsr()

    def get_author_record(self, author: str) -> AuthorRecord:
        return AuthorRecord(*self._authors.get(author, ()))

    def find_similar_memes(self, sha256: str, text: str) -> list[dict[str, Any]]:
        if not self._memes:
            return []
        row = self._transformer.transform(self._vectorizer.transform([text[:TEXT_PREFIX_LENGTH]])) @ self._matrix
        is_close = row.data >= MIN_SIMILARITY
        neighbors = sorted(zip(row.data[is_close], row.indices[is_close], strict=True), reverse=True)
        return [self._memes[index] for _, index in neighbors if self._memes[index]["sha256"] != sha256][
            :MAX_NEIGHBOR_COUNT
        ]
