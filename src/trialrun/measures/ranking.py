"""Measures of one ranking, defined as trec_eval defines them.

A grade of 1 or more is relevant, and is also the gain. A repeated id earns credit once, at its
first rank, and still takes up its place.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trialrun.core.values.text import nearest

# The rank, from 1, and the grade of each relevant id that was returned, best rank first.
Hits = Sequence[tuple[int, int]]
# The grade of every relevant id, returned or not, highest first.
Ideal = Sequence[int]


class Irrelevant(NamedTuple):
    """The ids of grade 0: the ranks of those that were returned, best first, and how many exist."""

    ranks: Sequence[int]
    total: int


@dataclass(frozen=True)
class Measure:
    """A measure under the name that ir_measures gives it. `k` is None for the whole ranking."""

    family: str
    k: int | None = None

    @property
    def name(self) -> str:
        return self.family if self.k is None else f"{self.family}@{self.k}"

    def __call__(self, ranked: Sequence[str], grades: Mapping[str, int]) -> float:
        unwanted = {id: 1 for id, grade in grades.items() if grade == 0}
        irrelevant = Irrelevant([rank for rank, _ in hits_in(ranked, unwanted)], len(unwanted))
        return self.of_hits(hits_in(ranked[: self.k], grades), ideal_of(grades), irrelevant)

    def of_hits(self, hits: Hits, ideal: Ideal, irrelevant: Irrelevant | None = None) -> float:
        """For several measures of one ranking. Only Bpref needs `irrelevant`."""
        if self.family == "Bpref":
            assert irrelevant is not None
            return _bpref(hits, ideal, irrelevant) if hits else 0.0
        if self.k is not None:
            hits = [hit for hit in hits if hit[0] <= self.k]
        return _FORMULAS[self.family](hits, ideal, self.k) if hits else 0.0


def hits_in(ranked: Iterable[str], grades: Mapping[str, int]) -> Hits:
    unseen = {id: grade for id, grade in grades.items() if grade >= 1}
    return [(rank, unseen.pop(id)) for rank, id in enumerate(ranked, 1) if id in unseen]


def ideal_of(grades: Mapping[str, int]) -> Ideal:
    return sorted((grade for grade in grades.values() if grade >= 1), reverse=True)


def violations(ranked: Sequence[str], must_not_return: Iterable[str], k: int = 5) -> list[str]:
    """The hard negatives in the top `k`, each once, in rank order."""
    banned = set(must_not_return)
    return [id for id in dict.fromkeys(ranked[:k]) if id in banned]


def parse_measure(name: str) -> Measure:
    """Read a name such as `nDCG@10`. Raises `ValueError`, which offers the nearest name."""
    family, at, cutoff = name.partition("@")
    if family not in _FAMILIES:
        raise ValueError(f"'{name}' is not a measure. {_offer(name)}")
    if not at and family not in _NEED_CUTOFF:
        return Measure(family)
    if family in _NO_CUTOFF:
        raise ValueError(f"'{name}' has a cutoff, which {family} does not take. Write {family}.")
    if not re.fullmatch(r"[1-9][0-9]{0,8}", cutoff):
        raise ValueError(f"'{name}' needs a cutoff of 1 or more. Write it like {family}@10.")
    return Measure(family, int(cutoff))


def _offer(name: str) -> str:
    known = (
        "The measures are P@k, R@k, RR, RR@k, AP, AP@k, nDCG, nDCG@k, Rprec, Bpref and Success@k."
    )
    cutoff = re.search(r"[0-9]*\Z", name)
    digits = cutoff[0] if cutoff else ""
    spellings = {family.lower(): family for family in _FAMILIES} | _OTHER_NAMES
    near = nearest(name.removesuffix(digits).rstrip("@_.").lower(), spellings)
    if near is None:
        return known
    family = spellings[near]
    k = digits.lstrip("0") or ("10" if family in _NEED_CUTOFF else "")
    offered = f"{family}@{k}" if k and family not in _NO_CUTOFF else family
    return f"Did you mean '{offered}'? {known}"


def _discounted_gain(hits: Iterable[tuple[int, int]]) -> float:
    return sum(grade / math.log2(rank + 1) for rank, grade in hits)


def _ndcg(hits: Hits, ideal: Ideal, k: int | None) -> float:
    return _discounted_gain(hits) / _discounted_gain(enumerate(ideal[:k], 1))


def _average_precision(hits: Hits, ideal: Ideal, k: int | None) -> float:
    return sum(found / rank for found, (rank, _) in enumerate(hits, 1)) / len(ideal)


def _r_precision(hits: Hits, ideal: Ideal, k: int | None) -> float:
    return sum(rank <= len(ideal) for rank, _ in hits) / len(ideal)


def _bpref(hits: Hits, ideal: Ideal, irrelevant: Irrelevant) -> float:
    above = (min(bisect_left(irrelevant.ranks, rank), len(ideal)) for rank, _ in hits)
    return sum(1 - n / min(irrelevant.total, len(ideal)) if n else 1 for n in above) / len(ideal)


# Each is given at least one hit, and none below the cutoff.
_FORMULAS: dict[str, Callable[[Hits, Ideal, int | None], float]] = {
    "P": lambda hits, ideal, k: len(hits) / (k or 1),
    "R": lambda hits, ideal, k: len(hits) / len(ideal),
    "RR": lambda hits, ideal, k: 1 / hits[0][0],
    "AP": _average_precision,
    "nDCG": _ndcg,
    "Rprec": _r_precision,
    "Success": lambda hits, ideal, k: 1.0,
}
_FAMILIES = (*_FORMULAS, "Bpref")
_NO_CUTOFF = ("Rprec", "Bpref")
_NEED_CUTOFF = ("P", "R", "Success")
_OTHER_NAMES = {
    **dict.fromkeys(("map", "map_cut"), "AP"),
    **dict.fromkeys(("mrr", "recip_rank"), "RR"),
    "ndcg_cut": "nDCG",
    "precision": "P",
    "recall": "R",
    "hit": "Success",
}
