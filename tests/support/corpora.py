"""A corpus whose documents link to each other in every allowed way, with the true links."""

import random

from support.commands import write

PLAIN = ("{id}", "{lower}", "ADR-{n:03}", "adr-{n:03}", "{stem}", "{upper}", "OLD-{n}")
DECORATED = ("`ADR-{n:03}`", "ADR-{n:03}: its title", "**{stem}** (why)", "[it]({stem}.md)")
# None of these names a document. Every tenth number is that of two.
DECOYS = ("{n:03}", "ADR-{n:03}9", "Topic is ADR-{n:03}", "ADR-{shared:03}", "adr")
TEXT = """---
schema_version: 1
id: {id}
type: decision
---
# Title

## ID

OLD-{n}

## Context

See ADR-001.

## Decision

Yes.

## Consequences

Few.

## Related Decisions

"""


def linked_corpus(size, forms):
    """Writes `corpus/`. Gives, by id, the ids of the documents that link to it."""
    rng, incoming = random.Random(16), {}

    def names(n):
        id, stem = f"RAC-KTQ63DPS{n:04}", f"adr-{n:03}-topic"
        cases = {"lower": id.lower(), "upper": stem.upper()}
        return {"n": n, "id": id, "stem": stem, "shared": n - n % 10, **cases}

    for n in range(size):
        lines = [rng.choice(DECOYS).format(**names(rng.randrange(size)))]
        for other in rng.sample([m for m in range(size) if m != n], 5):
            usable = [form for form in forms if other % 10 or "{n:03}" not in form]
            lines.append(rng.choice(usable).format(**names(other)))
            incoming.setdefault(names(other)["id"], set()).add(names(n)["id"])
        text = TEXT.format(**names(n)) + "".join(f"- {line}\n" for line in lines)
        write(f"corpus/{names(n)['stem']}.md", text)
        if n % 10 == 0:
            write(f"corpus/old/adr-{n:03}-draft.md", TEXT.format(**names(n + 5000)))
    write("corpus/topic.md", "# Topic")
    return incoming


def related_queries(incoming):
    return [
        {"id": id, "tool": "get_related", "category": "c", "query": id, "relevant": sorted(sources)}
        for id, sources in incoming.items()
    ]
