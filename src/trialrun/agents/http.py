"""An agent behind an HTTP endpoint. One request a turn, never retried, since it may have acted."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from trialrun.agents.conversation import ConversationalAgent, unhonoured, user_messages
from trialrun.core.agent import Session
from trialrun.core.case import Case
from trialrun.core.errors import ConfigError, MissingEvidence
from trialrun.core.http import HttpResponse
from trialrun.core.model import Endpoint
from trialrun.core.report import Mode
from trialrun.core.values import jsondata
from trialrun.core.values.secrets import hide_secrets, is_secret_name
from trialrun.core.values.templates import Scope, names_in
from trialrun.core.values.text import shorten
from trialrun.providers.endpoint import endpoint_format
from trialrun.providers.formats.settings import (
    SettingError,
    fill_headers,
    secrets_in,
)

# These change with each turn, so a case's vars cannot stand in for them.
_TURN_NAMES = frozenset({"user", "history", "trial_id", "turn", "messages_json", "tools_json"})


class HttpAgent(ConversationalAgent):
    """Calls `endpoint` for each of the user's messages. `timeout` is in seconds, for each request.

    Unless the case has vars of those names, `{{model}}` is the variant's name, and
    `{{temperature}}` and `{{maxTokens}}` are null.
    """

    is_an_endpoint = True

    def __init__(self, endpoint: Endpoint, *, timeout: float | None = None) -> None:
        try:
            endpoint_format.check_endpoint(endpoint)
        except SettingError as error:
            raise ConfigError(str(error)) from None
        self.endpoint = endpoint
        self.timeout = timeout
        headers = endpoint.headers
        self._env_headers = {name: text for name, text in headers.items() if text[:4] == "env:"}
        others = {name: text for name, text in headers.items() if name not in self._env_headers}
        self._without_env_headers = replace(endpoint, headers=others)
        self._templates = [endpoint.url, others, endpoint.body]
        self._turn_names = sorted(names_in(self._templates) & _TURN_NAMES)

    def problems(self, case: Case, scope: Scope) -> list[str]:
        if found := unhonoured(case, "an HTTP agent") or super().problems(case, scope):
            return found
        found += [
            f"{{{{{name}}}}} has its own meaning in an HTTP request, so the var '{name}' "
            "would never be sent. Rename the var."
            for name in self._turn_names
            if name in case.vars
        ]
        for turn, user in enumerate(user_messages(case, scope)):
            filled = _turn_scope(case, scope, user, [], "agent", "id", turn)
            try:
                endpoint_format.build_request(self._without_env_headers, filled)
            except SettingError as error:
                return found + (filled.problems(self._templates) or [str(error)])
        return found

    def setup_problems(self, case: Case, mode: Mode, env: Mapping[str, str]) -> list[str]:
        if mode != "live":
            return [
                f"an HTTP agent calls its model where trialrun cannot see, so it cannot run in "
                f"{mode} mode. Run it with --live, or test its code as a Python or command agent."
            ]
        try:
            fill_headers(self._env_headers, Scope({}, env))
        except SettingError as error:
            return [str(error)]
        return []

    def sent_names(self, case: Case) -> set[str]:
        return names_in(self.endpoint.body)

    def secrets(self, env: Mapping[str, str]) -> Mapping[str, str]:
        # A URL or a body may also read plain settings, such as a region, that answers may repeat.
        used = endpoint_format.secrets_of(self.endpoint, env)
        named = {name: value for name, value in used.items() if is_secret_name(name)}
        return named | secrets_in(self.endpoint.headers, None, env)

    async def reply(self, session: Session, user: Any) -> None:
        trial, recorder = session.trial, session.recorder
        scope = _turn_scope(
            trial.case, session.scope, user, trial.history, trial.variant, trial.id, trial.turn
        )
        try:
            async with asyncio.timeout(self.timeout):
                response = await session.http(endpoint_format.build_request(self.endpoint, scope))
        except TimeoutError:
            limit = "in time" if self.timeout is None else f"within {self.timeout:g} s"
            raise MissingEvidence(f"the agent did not reply {limit}", "timeout") from None
        except (OSError, SettingError) as error:
            raise self._failure(f"the agent could not be called: {error}", scope) from None
        reply = self._read(response, scope)
        recorder.tools_visible |= reply.tools_visible
        calls = reply.calls
        if self.endpoint.tool_calls_path and not endpoint_format.answers_as_chat(self.endpoint):
            # A service lists the calls that it has made, one after another.
            first = -sum(len(message.tool_calls) for message in recorder.messages) - 1
            calls = [structs.replace(call, batch=first - at) for at, call in enumerate(calls)]
        recorder.add_message(structs.replace(reply.message, tool_calls=calls))
        recorder.answer(reply.message.content, reply.structured)
        recorder.turns[-1].spend.usage = reply.usage
        if reply.model_id is not None:
            recorder.metadata["model_id"] = reply.model_id

    def _read(self, response: HttpResponse, scope: Scope) -> endpoint_format.EndpointReply:
        if 300 <= response.status < 400:
            reason = "the agent answered with a redirect, which is not followed. Correct the url"
        elif not 200 <= response.status < 300:
            reason = "the agent failed"
        else:
            reason = "the agent's reply is not JSON"
            try:
                body = response.json()
                reason = "the agent's reply cannot be read"
                return endpoint_format.read_reply(self.endpoint, body)
            except ValueError as error:
                reason += f": {error}"
        text = response.body.decode(errors="replace").strip() or "(empty)"
        raise self._failure(f"{reason}.\nHTTP {response.status}: {text}", scope)

    def _failure(self, message: str, scope: Scope) -> MissingEvidence:
        secrets = endpoint_format.secrets_of(self.endpoint, scope.env)
        return MissingEvidence(shorten(hide_secrets(message, secrets), 1000), "agent")


def _turn_scope(
    case: Case,
    scope: Scope,
    user: Any,
    history: Sequence[Mapping[str, str]],
    variant: str,
    trial_id: str,
    turn: int,
) -> Scope:
    text, prompt = jsondata.as_text(user), case.prompt
    values = {"model": variant, "system": "", "temperature": None, "maxTokens": None}
    values |= scope.values
    messages = [*history, {"role": "user", "content": text}]
    if prompt and prompt.system is not None:
        values["system"] = system = scope.render(prompt.system)
        messages.insert(0, {"role": "system", "content": system})
    if prompt and prompt.assistant is not None and turn == 0:
        messages.append({"role": "assistant", "content": scope.render(prompt.assistant)})
    of_turn = {
        "user": text,
        "input": user,
        "history": history,
        "trial_id": trial_id,
        "turn": turn,
        "messages_json": messages,
        "tools_json": [],
    }
    return Scope(values | of_turn, scope.env)
