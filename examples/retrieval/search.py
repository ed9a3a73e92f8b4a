"""A support agent's search over its policies, with and without the check for superseded ones."""

import re
from pathlib import Path

CORPUS = Path(__file__).parent / "eval" / "corpus"
DOCUMENTS = {path.stem: path.read_text(encoding="utf-8") for path in sorted(CORPUS.glob("*.md"))}
SUPERSEDED = {
    old
    for text in DOCUMENTS.values()
    for old in re.findall(r"^- (\S+)", text.partition("## Supersedes")[2], re.MULTILINE)
}


def words(text):
    return set(re.findall(r"\w{3,}", text.lower()))


def everything(case):
    """Ranks by shared words. An old policy matches as well as the one that replaced it."""
    shared = {name: len(words(case.query) & words(text)) for name, text in DOCUMENTS.items()}
    return sorted((name for name in shared if shared[name]), key=lambda name: -shared[name])


def current(case):
    return [name for name in everything(case) if name not in SUPERSEDED]
