"""Reads a policy: a Markdown file with a heading for each rule."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from camu_lib.types import CamuError

DEFAULT_POLICY_PATH = Path(__file__).with_name("default_policy.md")
MAX_POLICY_LENGTH = 40_000  # characters; every request contains the whole policy
RULE_HEADING_PATTERN = re.compile(r"^## +(.+?)[ #]*$", re.MULTILINE)


@dataclass(frozen=True)
class Rule:
    id: str
    title: str
    text: str


@dataclass(frozen=True)
class Policy:
    text: str
    rules: tuple[Rule, ...]

    @property
    def hash(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()[:16]

    def find_rule(self, name: str | None) -> Rule | None:
        """`name` is an id or a title, in any letter case."""
        slug = _slugify(name or "")
        return next((rule for rule in self.rules if slug in (_slugify(rule.id), _slugify(rule.title))), None)


def read_policy(home: Path, path: Path | None) -> Policy:
    """A relative `path` is in `home`, so that a scheduled run finds it."""
    path = home / path.expanduser() if path else DEFAULT_POLICY_PATH
    try:
        text = path.read_text(encoding="utf-8-sig").strip()
    except UnicodeDecodeError as error:
        raise CamuError(f"the policy {path} is not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise CamuError(f"cannot read the policy {path}: {error.strerror}") from error
    if len(text) > MAX_POLICY_LENGTH:
        raise CamuError(f"the policy {path} exceeds the limit: {len(text):,} characters, maximum {MAX_POLICY_LENGTH:,}")
    _, *sections = RULE_HEADING_PATTERN.split(text)
    rules = []
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        name, separator, title = heading.partition(":")
        if _slugify(name) not in ("exception", "exceptions", "definitions"):
            rule_id = name.strip() if separator and " " not in name.strip() else _slugify(heading)
            rules.append(
                Rule(rule_id, title.strip() if rule_id == name.strip() and separator else heading, body.strip())
            )
    rule_ids = [rule.id for rule in rules]
    if not rules or not all(rule_ids):
        raise CamuError(f"the policy {path} needs a heading for each rule, such as `## slurs: Slurs`")
    if repeated_ids := {rule_id for rule_id in rule_ids if rule_ids.count(rule_id) > 1}:
        raise CamuError(f"the policy {path} has two rules with the id {min(repeated_ids)!r}")
    return Policy(text, tuple(rules))


def _slugify(text: str) -> str:
    return re.sub(r"[\W_]+", "-", text.casefold()).strip("-")
