"""Tells which of the messages that an agent returns are new.

Some agents return one turn's messages, and some their whole thread, which they may have trimmed or
rewritten. A message is counted once, and never for a later turn than the one it came from.
"""

from collections import Counter
from collections.abc import Hashable, Sequence

from trialrun.core import jsondata
from trialrun.core.transcript import Message, ToolCall


class ThreadReader:
    def __init__(self) -> None:
        self._users: list[str] = []
        self._seen: Counter[Hashable] = Counter()
        self._last: list[Hashable] = []
        self._last_objects: Sequence[object] = ()
        self._last_calls: list[Hashable] = []
        self._returned_thread = False

    def note_turn(self, user: str, answer: str) -> None:
        """Call after each turn, however it was answered: it may come back in `trial.history`."""
        self._users.append(user)
        for message in (Message("user", user), Message("assistant", answer)):
            self._seen[_identity(message)] = max(self._seen[_identity(message)], 1)

    def new_messages(
        self, messages: list[Message], user: str, objects: Sequence[object]
    ) -> list[tuple[int, Message]]:
        """Each new message with its turn. `objects` are the messages as the agent returned them."""
        turn = len(self._users)
        identities = [_identity(message) for message in messages]
        start = self._find_user(messages, user)
        if start is None:
            start = self._repeated_prefix(messages, identities, objects)
            earlier = self._unseen(messages[:start])
        else:
            earlier = self._unseen(messages[:start])
            start += 1
        self._returned_thread = any(message.role == "assistant" for message in messages[:start])
        fresh = earlier + [(turn, message) for message in messages[start:]]
        self._seen.update(_identity(message) for _, message in fresh)
        self._last, self._last_objects = identities, list(objects)
        return fresh

    def new_calls(self, calls: list[ToolCall]) -> list[ToolCall]:
        """The same for a returned `Transcript`'s calls. Call it after `new_messages`, if at all."""
        identities = [_identity(Message("assistant", tool_calls=[call])) for call in calls]
        last, self._last_calls = self._last_calls, identities
        repeated = identities[: len(last)] == last and (
            self._returned_thread or len(calls) > len(last) or all(call.id for call in calls)
        )
        return calls[len(last) :] if repeated else calls

    def _find_user(self, messages: list[Message], user: str) -> int | None:
        """Where this turn's user message is, even if the agent wrapped or reworded it."""
        users = [(at, m.content) for at, m in enumerate(messages) if m.role == "user"]
        for fits in (str.__eq__, str.__contains__):
            matches = [at for at, text in users if user and fits(text, user)]
            earlier = sum(fits(text, user) for text in self._users)
            if len(matches) > earlier:
                return matches[earlier]
            if matches and (not earlier or matches[-1] == users[-1][0]):
                return matches[-1]
        if self._users and users:
            known = self._last
            return next((at for at, _ in users if _identity(messages[at]) not in known), None)
        return None

    def _repeated_prefix(
        self, messages: list[Message], identities: list[Hashable], objects: Sequence[object]
    ) -> int:
        """How many leading messages came before, in a list that lacks this turn's user message."""
        last = self._last
        if last and identities[: len(last)] == last:
            same_objects = all(a is b for a, b in zip(objects, self._last_objects, strict=False))
            # An equal list of fresh objects is the same thing done again.
            is_thread = any(message.role == "user" for message in messages)
            return len(last) if len(identities) > len(last) or same_objects or is_thread else 0
        if not self._users or not any(message.role == "user" for message in messages):
            return 0
        known = [at for at, identity in enumerate(identities[:-1]) if identity in self._seen]
        return next((at for at in range(len(identities)) if at not in known), 0)

    def _unseen(self, messages: list[Message]) -> list[tuple[int, Message]]:
        """Of what precedes this turn's user message, all that was not counted before."""
        left = self._seen.copy()
        found = []
        turn: int | None = len(self._users)
        following = 0
        for message in messages:
            identity = _identity(message)
            if message.role == "user":
                # What follows a user message that we never sent is an example in the prompt.
                later = range(following, len(self._users))
                turn = next((at for at in later if self._users[at] in message.content), None)
                following = following if turn is None else turn + 1
            elif left[identity] > 0:
                left[identity] -= 1
            elif turn is not None and (message.role != "system" or not self._users):
                found.append((turn, message))
        return found


def _identity(message: Message) -> Hashable:
    """Text can be trimmed later, so calls and results are known by their ids and arguments."""
    if message.tool_calls:
        return tuple((c.id, c.name, jsondata.as_text(c.arguments)) for c in message.tool_calls)
    if message.role == "tool" and message.tool_call_id:
        return message.role, message.tool_call_id
    return message.role, message.content
