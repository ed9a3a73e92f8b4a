"""The suite file's shape. Validation, its messages and the JSON Schema all come from this."""

from collections.abc import Mapping
from typing import Any

from trialrun.inputs.located import unlocated
from trialrun.inputs.shapes import (
    Anything,
    Choice,
    Either,
    ListOf,
    MapOf,
    Number,
    Place,
    Record,
    Shape,
    Text,
)
from trialrun.suite.expect_shape import (
    AMOUNT,
    ANY_TEXTS,
    CODE,
    COUNT,
    FLAG,
    MAPPING,
    SHARE,
    TEMPLATED_EXPECT,
    TEXT,
    TEXTS,
    is_stray_check,
)

FORMAT_VERSION = 1
VERSION_KEYS = ("trialrun", "kindlm")
IGNORED_KEYS = ("trace", "upload")


class _TemplateValue(Shape):
    """Any value. A number that a template would print otherwise, such as 1.10, stays text."""

    def check(self, value: Any, at: Place) -> Any:
        if type(value) is str:
            return value
        spelling = getattr(value, "spelling", None)
        return spelling if spelling and spelling != str(value) else unlocated(value)


class _UserData(Shape):
    """A mapping of the user's own, into which a check can slip by one level of indentation."""

    wanted = "a mapping"
    types = (dict,)

    def __init__(self, item: Shape) -> None:
        self.item = item

    def check(self, value: Any, at: Place) -> Any:
        for key, item in value.items():
            if is_stray_check(key, item):
                home = "beside it" if key == "expect" else "under expect"
                at.key(key, value).report(
                    f"'{key}' is indented under {at.path}, where it checks nothing. Move it {home}."
                )
        return {key: self.item.check(item, at) for key, item in value.items()}

    def own_schema(self, templates: bool) -> dict[str, Any]:
        return {"type": "object", "not": {"required": ["expect"]}}


class _Command(Either):
    def check(self, value: Any, at: Place) -> Any:
        if at.reading.from_data:
            return at.refuse("would be run, so data may not supply it. Move it to the suite file.")
        return super().check(value, at)


class _Word(Text):
    """An argument or a header's value, where `true` can only mean the word."""

    def check(self, value: Any, at: Place) -> Any:
        return str(value).lower() if isinstance(value, bool) else super().check(value, at)

    def own_schema(self, templates: bool) -> dict[str, Any]:
        return {"type": ["string", "number", "boolean"]}


def _refuse_stdin_without_command(agent: Mapping[str, Any], at: Place) -> None:
    if "stdin" in agent and "command" not in agent:
        at.key("stdin", agent).refuse("goes only with command. Remove it.")


def _refuse_agent_with_agents(suite: Mapping[str, Any], at: Place) -> None:
    if "agent" in suite and "agents" in suite:
        at.key("agents", suite).report("there is both 'agent' and 'agents'. Keep one.")


_VALUE = _TemplateValue()
_PROSE = Text(blank=True)
_POSITIVE = Number(1, whole=True)
_HEADERS = MapOf(_Word(blank=True))
_COMMAND = _Command(TEXT, ListOf(_Word(blank=True)))

_PROMPT = Record(
    {
        "system": (_PROSE, "The system prompt."),
        "user": (TEXT, "The first message; the case's input unless set."),
        "assistant": (_PROSE, "The start of the model's reply."),
    },
    any_of=("system", "user", "assistant"),
)
_RESPONSE = Record(
    {
        "when": (MAPPING, "Arguments that the call has; it may have more."),
        "then": (Anything(), "The result."),
        "error": (TEXT, "Fail with this message."),
    },
    one_of=("then", "error"),
)
_TOOL = Record(
    {
        "name": (TEXT, "The tool's name."),
        "description": (_PROSE, "What the model is told of it."),
        "parameters": (MAPPING, "A JSON Schema for its arguments."),
        "responses": (ListOf(_RESPONSE, empty=True), "The first that matches answers the call."),
        "defaultResponse": (Anything(), "The result when no response matches."),
    },
    required=("name",),
)
_TURN = Record(
    {
        "turn": (TEXT, "What reports call this turn."),
        "user": (TEXT, "The user's message. Without it, the turn is the model's next step."),
        "expect": (TEMPLATED_EXPECT, "Checks that see only this turn."),
    },
    any_of=("user", "expect", "turn"),
)
_SCRIPTED_CALL = Record(
    {
        "name": (TEXT, "The tool's name."),
        "args": (Either(MAPPING, _PROSE), "Its arguments. Text plays broken arguments."),
    },
    required=("name",),
)
_STEP = Record(
    {
        "callsTool": (Either(TEXT, _SCRIPTED_CALL), "The model asks for a tool."),
        "replies": (_PROSE, "The model gives its final answer for this turn."),
        "user": (TEXT, "The user sends the next message."),
    },
    one_of=("callsTool", "replies", "user"),
)
# A case has these keys, and so has the suite, as defaults for every case.
_SHARED: dict[str, tuple[Shape, str]] = {
    "prompt": (Either(TEXT, _PROMPT), "A name from prompts, or a prompt."),
    "tools": (ListOf(_TOOL, empty=True), "Simulated tools."),
    "expect": (TEMPLATED_EXPECT, "The checks. Its strings are templates."),
}
TEST = Record(
    {
        "name": (TEXT, "Unique in the suite; made from the content unless set."),
        "input": (_VALUE, "What the agent is sent. It is not a template."),
        "expected": (_VALUE, "The right answer, for {{expected}} and for your own scorers."),
        "vars": (_UserData(_VALUE), "Values for templates."),
        **_SHARED,
        "command": (_COMMAND, "A command to run in place of the agent."),
        "models": (TEXTS, "The variants that face this case; all unless set."),
        "conversation": (ListOf(_TURN), "The turns, in order."),
        "maxTurns": (_POSITIVE, "How many model calls a reply may take; 10 unless set."),
        "script": (ListOf(_STEP), "The model's side of the conversation, with no model."),
        "repeat": (_POSITIVE, "How many trials to run."),
        "tags": (ANY_TEXTS, "Labels to select by."),
        "split": (TEXT, "The part of the data that the case is in."),
        "skip": (FLAG, "Leave the case out."),
        "critical": (FLAG, "One failure fails the run, whatever the averages."),
        "metadata": (_UserData(Anything()), "Anything, for your own code."),
    }
)
_DATASET = Record(
    {
        "path": (TEXT, "A JSON, JSONL, YAML, CSV or TSV file."),
        "columns": (MapOf(TEXT), "For each field, the column that holds it."),
    },
    required=("path",),
)
DATASET = Either(TEXT, _DATASET)

_USAGE_PATHS = Record(
    {
        "inputTokens": (TEXT, "Where the reply counts input tokens."),
        "outputTokens": (TEXT, "Where the reply counts output tokens."),
        "totalTokens": (TEXT, "Where the reply counts all tokens."),
    }
)
_ENDPOINT = Record(
    {
        "url": (TEXT, "Where to send each message."),
        "method": (TEXT, "POST unless set."),
        "headers": (_HEADERS, "A value env:X reads the variable X."),
        "body": (Anything(), "A template; a Chat Completions body unless set."),
        "responsePath": (_PROSE, "Where the reply holds the answer."),
        "toolCallsPath": (TEXT, "Where the reply holds tool calls."),
        "usagePaths": (_USAGE_PATHS, "Where the reply counts tokens."),
        "modelIdPath": (TEXT, "Where the reply names its model."),
    },
    required=("url",),
)
_AGENT = Record(
    {
        "python": (CODE, "A function, as file.py:fn or pkg.mod:fn."),
        "command": (_COMMAND, "A program that reads the input and prints the answer."),
        "stdin": (Choice("text", "json"), "How the command gets its input."),
        "http": (_ENDPOINT, "An HTTP endpoint."),
        "transcripts": (TEXT, "A JSON Lines file of logged conversations."),
    },
    one_of=("python", "command", "http", "transcripts"),
    rule=_refuse_stdin_without_command,
)
_PROVIDER = Record(
    {
        "type": (TEXT, "The kind of API; the provider's name unless set."),
        "apiKeyEnv": (TEXT, "The variable that holds the key."),
        "baseUrl": (TEXT, "Where the API is served."),
        "organization": (TEXT, "The organization to bill."),
        "headers": (_HEADERS, "A value env:X reads the variable X."),
        "api": (Choice("chat", "responses"), "Which of OpenAI's APIs to use."),
    }
)
_PARAMS = Record(
    {
        "temperature": (AMOUNT, "How random the sampling is."),
        "maxTokens": (_POSITIVE, "The longest reply."),
        "topP": (SHARE, "The share of probability to sample from."),
        "stopSequences": (ListOf(_PROSE, single=True, empty=True), "Text that ends a reply."),
        "seed": (Number(None, whole=True), "The sampling seed."),
        "extra": (MAPPING, "Further fields for the request's body."),
    }
)
_PRICE = Record(
    {
        "input": (AMOUNT, "USD for a million input tokens."),
        "output": (AMOUNT, "USD for a million output tokens."),
        "cachedInput": (AMOUNT, "USD for a million cached input tokens."),
    },
    required=("input", "output"),
)
_MODEL = Record(
    {
        "id": (TEXT, "The variant's name; the model's name unless set."),
        "provider": (TEXT, "A name from providers, or a provider type."),
        "model": (TEXT, "The provider's name for the model."),
        "params": (_PARAMS, "What is not set is not sent."),
        "price": (_PRICE, "What the model costs."),
    },
    required=("model",),
)
_DEFAULTS = Record(
    {
        "repeat": (_POSITIVE, "Trials for each case."),
        "concurrency": (_POSITIVE, "Trials that run at once."),
        "timeoutMs": (Number(1), "The limit for one model call."),
        "trialTimeoutMs": (Number(1), "The limit for one trial."),
        "maxRetries": (COUNT, "How often a failed model call is tried again."),
        "judgeModel": (TEXT, "The id of the model that judges."),
    }
)
_PASS_HAT_K = Record(
    {"k": (_POSITIVE, "Trials in a row."), "min": (SHARE, "The lowest chance that passes.")},
    required=("k", "min"),
)
_GATES = Record(
    {
        "passRateMin": (SHARE, "The lowest share of trials that pass; 1.0 unless set."),
        "meanScoreMin": (SHARE, "The lowest mean score."),
        "schemaFailuresMax": (COUNT, "The most failed schema checks."),
        "piiFailuresMax": (COUNT, "The most failed PII checks."),
        "keywordFailuresMax": (COUNT, "The most failed keyword checks."),
        "judgeAvgMin": (SHARE, "The lowest mean score from judges."),
        "driftScoreMax": (SHARE, "The most drift in any case."),
        "costMaxUsd": (AMOUNT, "The most that the run may cost."),
        "latencyMaxMs": (AMOUNT, "The highest mean latency."),
        "deterministicPassRate": (SHARE, "The lowest pass rate of checks that need no model."),
        "probabilisticPassRate": (SHARE, "The lowest pass rate of judge and drift checks."),
        "passHatKMin": (_PASS_HAT_K, "The lowest chance that k trials of a case all pass."),
        "evidence": (
            ListOf(Choice("live", "replayed", "scripted", "logged"), single=True),
            "The kinds of evidence that count.",
        ),
    }
)
_ABOUT = Record(
    {
        "name": (TEXT, "What reports call the suite."),
        "description": (_PROSE, "What it is for."),
        "tags": (ANY_TEXTS, "Labels to select by."),
    },
    required=("name",),
)
_VERSION = Number(FORMAT_VERSION, FORMAT_VERSION, whole=True)
SUITE = Record(
    {
        "trialrun": (_VERSION, "The format's version."),
        "kindlm": (_VERSION, "The format's version, in a file written for KindLM."),
        "project": (TEXT, "The project that the suite belongs to."),
        "suite": (Either(TEXT, _ABOUT), "The suite's name; from the file's path unless set."),
        "agent": (_AGENT, "The agent under test."),
        "agents": (MapOf(_AGENT, empty=False), "Agents that face the same cases, by name."),
        "mode": (Choice("replay", "live"), "The default that --live and --replay override."),
        "fixture": (CODE, "A context manager that takes the Trial and wraps it."),
        "providers": (MapOf(_PROVIDER), "Where models are served, by name."),
        "models": (ListOf(_MODEL, empty=True), "Without agents, each model is a variant."),
        "prompts": (MapOf(_PROMPT), "Prompt templates, by name."),
        "tests": (ListOf(TEST, empty=True), "The cases."),
        "dataset": (DATASET, "A file of more cases."),
        **_SHARED,
        "defaults": (_DEFAULTS, "How trials are run."),
        "gates": (_GATES, "The rules that decide the verdict."),
        **dict.fromkeys(IGNORED_KEYS, (Anything(), "KindLM's. It has no effect.")),
    },
    one_of=VERSION_KEYS,
    rule=_refuse_agent_with_agents,
)


def json_schema() -> dict[str, Any]:
    """The suite file's JSON Schema, for editors. `validate` checks more than it can express."""
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "trialrun suite",
        **SUITE.schema(),
    }
