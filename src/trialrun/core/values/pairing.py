"""Entries get calls by a maximum matching, so a loose entry never starves a strict one."""

from collections.abc import Sequence


def matched(candidates: Sequence[Sequence[int]]) -> list[bool]:
    """Whether each entry can have a call without costing an earlier entry its own.

    `candidates[entry]` lists the calls that fit. An augmenting path may move an entry to another
    call but never unseats it, so earlier entries have priority and the matching is still maximum.
    """
    holder: dict[int, int] = {}

    def seat(entry: int, tried: set[int]) -> bool:
        for call in sorted(candidates[entry], key=holder.__contains__):
            if call not in tried:
                tried.add(call)
                if call not in holder or seat(holder[call], tried):
                    holder[call] = entry
                    return True
        return False

    return [seat(entry, set()) for entry in range(len(candidates))]
