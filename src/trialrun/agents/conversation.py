"""The user's side of a case: which messages are sent, and which part each turn's checks see."""

import time
from typing import Any

from trialrun.core.agent import Agent, Session
from trialrun.core.case import Case
from trialrun.core.values import jsondata
from trialrun.core.values.templates import Scope


class ConversationalAgent(Agent):
    """An agent that is called once for each of the user's messages."""

    async def reply(self, session: Session, user: Any) -> None:
        """Answer one message into `session.recorder`. The user's message is already there."""
        raise NotImplementedError

    def problems(self, case: Case, scope: Scope) -> list[str]:
        if not (case.prompt or case.conversation or case.script):
            return []
        prompt = case.prompt
        templates = [prompt.system, prompt.user, prompt.assistant] if prompt else []
        templates += [turn.user for turn in case.conversation if not turn.literal]
        if unfilled := scope.problems(templates):
            return unfilled
        return _script_disagreements(case, user_messages(case, scope)) if case.script else []

    async def play(self, session: Session) -> None:
        trial, recorder = session.trial, session.recorder
        history: list[tuple[str, str]] = []
        for turn, user in enumerate(user_messages(trial.case, session.scope)):
            trial.turn = turn
            # A new list each turn, in case the agent kept or changed the last one.
            trial.history = (
                [{"role": role, "content": content} for role, content in history] if turn else []
            )
            text = jsondata.as_text(user)
            record = recorder.begin_turn(text)
            started = time.perf_counter()
            await self.reply(session, user)
            if record.spend.latency_ms is None:
                record.spend.latency_ms = (time.perf_counter() - started) * 1000
            if recorder.stop_reason == "max_turns":
                return
            history += [("user", text), ("assistant", record.output)]


def has_opening(case: Case) -> bool:
    """Whether a message goes out before the conversation's first `user`."""
    if case.input is not None or (case.prompt and case.prompt.user is not None):
        return True
    return not case.conversation or case.conversation[0].user is None


def user_messages(case: Case, scope: Scope) -> list[Any]:
    """What the user sends, in order. The first may be any JSON value; the rest are text."""
    if case.input is not None and not (case.prompt or case.conversation or case.script):
        return [case.input]
    scripted = _script_users(case)
    opens_script = bool(case.script and case.script.steps and case.script.steps[0].action == "user")
    messages: list[Any] = []
    if case.prompt and case.prompt.user is not None:
        messages.append(scope.render(case.prompt.user))
    elif case.input is not None:
        messages.append(case.input)
    elif has_opening(case):
        messages.append(scripted[0] if opens_script else "")
    later = [
        turn.user if turn.literal else scope.render(turn.user)
        for turn in case.conversation
        if turn.user is not None
    ]
    return messages + (later if later else scripted[opens_script:])


def _script_users(case: Case) -> list[str]:
    return [step.text for step in case.script.steps if step.action == "user"] if case.script else []


def _script_disagreements(case: Case, sent: list[Any]) -> list[str]:
    """A script's `user` steps must be what is sent, or a part of it."""
    assert case.script is not None
    scripted = _script_users(case)
    if not scripted:
        return []
    texts = [jsondata.as_text(message) for message in sent]
    if case.script.steps[0].action != "user":
        texts = texts[1:]
    if len(scripted) == len(texts) and all(map(str.__contains__, texts, scripted)):
        return []
    return [
        f"the script's user steps {jsondata.show(scripted)} are not what the case sends, "
        f"{jsondata.show(texts)}. Make them agree, or drop the user steps."
    ]


def turn_parts(case: Case) -> list[tuple[int, int | None]]:
    """For each entry of the conversation, the turn and model step that its checks see.

    An entry with `user` sees the whole reply, unless entries without one follow it: then each of
    them sees one step.
    """
    parts: list[tuple[int, int | None]] = []
    turn, step = (0 if has_opening(case) else -1), 0
    entries = case.conversation
    for index, entry in enumerate(entries):
        if entry.user is not None:
            turn, step = turn + 1, 0
        stepped = entry.user is None or (
            index + 1 < len(entries) and entries[index + 1].user is None
        )
        parts.append((turn, step if stepped else None))
        step += 1
    return parts


def unused_tools(case: Case, agent: str) -> list[str]:
    if not case.tools:
        return []
    return [
        f"it has simulated tools, which {agent} would never use. "
        "Remove 'tools', or test a model or a Python agent instead. If they are the tools of an "
        "MCP server of an agent that trialrun starts, set replay.mcp to true."
    ]


def unhonoured(case: Case, agent: str) -> list[str]:
    """For an agent whose model and tools are both out of our reach."""
    scripted = [f"it has a script, which {agent} would never use. Remove 'script'."]
    return unused_tools(case, agent) + (scripted if case.script else [])
