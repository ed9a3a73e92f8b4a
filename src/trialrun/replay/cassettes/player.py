"""The one routine that decides whether a request is answered, forwarded or refused."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from trialrun.core.errors import MissingEvidence
from trialrun.core.values.jsondata import encode_exact
from trialrun.core.values.secrets import Secrets
from trialrun.replay.cassettes import matching
from trialrun.replay.cassettes.cassette import Entry, Recording
from trialrun.replay.cassettes.matching import Rules

E = TypeVar("E", bound=Entry)


class Miss(MissingEvidence):
    """The recording does not fit what the agent did. `--record` then makes a new one."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "replay_miss")


class Channel(Generic[E]):
    """One kind of traffic in a recording: how its entries are matched, stored and explained."""

    # The name of its list in a `Recording`.
    field: str

    def key(self, entry: E, rules: Rules) -> Any:
        """The JSON value by which a request finds this entry."""
        raise NotImplementedError

    def pooled(self, recordings: Iterable[Recording], rules: Rules) -> list[E]:
        """Each request's answers, from the first of the recordings that has any."""
        found: dict[bytes, list[E]] = {}
        for recording in recordings:
            own: dict[bytes, list[E]] = {}
            for entry in getattr(recording, self.field):
                if not entry.cancelled or entry.setup:
                    own.setdefault(encode_exact(self.key(entry, rules)), []).append(entry)
            found |= {key: entries for key, entries in own.items() if key not in found}
        return [entry for entries in found.values() for entry in entries]

    def stored(self, entry: E, secrets: Secrets) -> E:
        """The entry as a cassette may hold it."""
        return entry

    def explain_miss(
        self, key: Any, unused: Mapping[int, Any], total: int, secrets: Secrets
    ) -> str:
        """`unused` has the keys of the entries that are left, by their number from 1."""
        raise NotImplementedError

    def explain_unused(self, unused: Sequence[E], total: int) -> str:
        raise NotImplementedError


class CassettePlayer(Generic[E]):
    """Plays one channel of one trial's recording. Each entry answers once.

    With `records`, a request that fits no entry may be forwarded, and its entry is then added to
    `entries`. With `repeats`, the last entry that fits a request goes on answering it. `advise`
    gives the end of a miss's message: how to make the recording anew.
    """

    def __init__(
        self,
        channel: Channel[E],
        recorded: Sequence[E],
        *,
        records: bool,
        rules: Rules,
        secrets: Secrets,
        advise: Callable[[], str],
        repeats: bool = False,
    ) -> None:
        self.recorded = recorded
        self.repeats = repeats
        self.records = records
        self.rules = rules
        self.secrets = secrets
        # All that was used or added.
        self.entries: list[E] = []
        self._channel = channel
        self._unused = dict(enumerate(recorded, 1))
        self._advise = advise
        self._lock = threading.Lock()

    def answer(self, key: Any) -> E | None:
        """The recorded entry, or `None` if the request is to be forwarded. Raises `Miss`."""
        others = {}
        with self._lock:
            for number, entry in self._unused.items():
                others[number] = self._channel.key(entry, self.rules)
                if matching.are_same(others[number], key, self.secrets):
                    self.entries.append(self._unused.pop(number))
                    return entry
            for entry in reversed(self.entries) if not self.records else ():
                if (self.repeats or entry.setup) and self._fits(entry, key):
                    return entry
        if self.records:
            return None
        if self.repeats:
            others = {n: self._channel.key(e, self.rules) for n, e in enumerate(self.recorded, 1)}
        raise self.miss(self._channel.explain_miss(key, others, len(self.recorded), self.secrets))

    def _fits(self, entry: E, key: Any) -> bool:
        return matching.are_same(self._channel.key(entry, self.rules), key, self.secrets)

    def can_answer(self, key: Any) -> bool:
        with self._lock:
            return any(self._fits(entry, key) for entry in self._unused.values())

    def require_all_used(self) -> None:
        """A call that was cancelled may now be cancelled before it is sent."""
        if unused := [e for e in self._unused.values() if not (e.cancelled or e.setup)]:
            raise self.miss(self._channel.explain_unused(unused, len(self.recorded)))

    def stored(self) -> list[E]:
        return [self._channel.stored(entry, self.secrets) for entry in self.entries]

    def miss(self, message: str) -> Miss:
        return Miss(f"{message}\n{self._advise()}")
