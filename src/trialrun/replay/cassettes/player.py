"""The one routine that decides whether a request is answered, forwarded or refused."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from trialrun.core.errors import MissingEvidence
from trialrun.core.values.secrets import Secrets
from trialrun.replay.cassettes import matching
from trialrun.replay.cassettes.matching import Rules

Entry = TypeVar("Entry")


class Miss(MissingEvidence):
    """The recording does not fit what the agent did. `--record` then makes a new one."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "replay_miss")


class Channel(Generic[Entry]):
    """One kind of traffic in a recording: how its entries are matched, stored and explained."""

    # The name of its list in a `Recording`.
    field: str

    def key(self, entry: Entry, rules: Rules) -> Any:
        """The JSON value by which a request finds this entry."""
        raise NotImplementedError

    def stored(self, entry: Entry, secrets: Secrets) -> Entry:
        """The entry as a cassette may hold it."""
        return entry

    def explain_miss(
        self, key: Any, unused: Mapping[int, Any], total: int, secrets: Secrets
    ) -> str:
        """`unused` has the keys of the entries that are left, by their number from 1."""
        raise NotImplementedError

    def explain_unused(self, unused: Sequence[Entry], total: int) -> str:
        raise NotImplementedError


class CassettePlayer(Generic[Entry]):
    """Plays one channel of one trial's recording. Each entry answers once.

    With `records`, a request that fits no entry may be forwarded, and its entry is then added to
    `entries`. `advise` gives the end of a miss's message: how to make the recording anew.
    """

    def __init__(
        self,
        channel: Channel[Entry],
        recorded: Sequence[Entry],
        *,
        records: bool,
        rules: Rules,
        secrets: Secrets,
        advise: Callable[[], str],
    ) -> None:
        self.records = records
        self.rules = rules
        self.secrets = secrets
        # All that was used or added.
        self.entries: list[Entry] = []
        self._channel = channel
        self._unused = dict(enumerate(recorded, 1))
        self._total = len(recorded)
        self._advise = advise
        self._lock = threading.Lock()

    def answer(self, key: Any) -> Entry | None:
        """The recorded entry, or `None` if the request is to be forwarded. Raises `Miss`."""
        others = {}
        with self._lock:
            for number, entry in self._unused.items():
                others[number] = self._channel.key(entry, self.rules)
                if matching.are_same(others[number], key, self.secrets):
                    self.entries.append(self._unused.pop(number))
                    return entry
        if self.records:
            return None
        raise self._miss(self._channel.explain_miss(key, others, self._total, self.secrets))

    def can_answer(self, key: Any) -> bool:
        with self._lock:
            keys = [self._channel.key(entry, self.rules) for entry in self._unused.values()]
        return any(matching.are_same(old, key, self.secrets) for old in keys)

    def require_all_used(self) -> None:
        if self._unused:
            raise self._miss(self._channel.explain_unused([*self._unused.values()], self._total))

    def stored(self) -> list[Entry]:
        return [self._channel.stored(entry, self.secrets) for entry in self.entries]

    def _miss(self, message: str) -> Miss:
        return Miss(f"{message}\n{self._advise()}")
