"""`expect` becomes the same scorers that Python code builds."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from trialrun import scorers
from trialrun.core.domain import Domain
from trialrun.core.errors import ConfigError, Problem
from trialrun.core.model import Model
from trialrun.core.score import Scorer
from trialrun.core.values.text import snake_case, suggest
from trialrun.inputs.domains import parse_domain
from trialrun.inputs.located import LocatedList, LocatedMap, unlocated
from trialrun.inputs.rows import json_value
from trialrun.inputs.shapes import Place
from trialrun.inputs.yamlfile import parse_yaml
from trialrun.providers.embeddings.vectors import is_local
from trialrun.scorers._keys import EXPECT_KEYS, ExpectKey
from trialrun.suite.file.kindlm_checks import as_ajv_reads, ignoring_case
from trialrun.suite.file.source import Source, attempt, options

Made = Iterator[Scorer | None]


class ScorerBuilder:
    """Each method takes the value of one key of `expect`, already read against its shape."""

    def __init__(
        self, source: Source, models: Mapping[str, object], judge: Model | None = None
    ) -> None:
        self.source = source
        self._models, self._default_judge = models, judge
        # The ids of the models that embed, and so are neither tested nor asked to judge.
        self.embedders: set[str] = set()
        self.named_models: set[str] = set()
        self._schemas: dict[str, Any] = {}
        self._domains: dict[str, Domain] = {}
        self._built: dict[str, tuple[Scorer, ...]] = {}
        self._scorers: dict[Scorer, Scorer] = {}
        self._by_key: dict[str, Callable[[Any, Place], Made]] = {
            "output": self._output,
            "toolCalls": self._tool_calls,
            "latency": self._latency,
            "trajectory": self._trajectory,
            "guardrails": self._guardrails,
            "judge": self._judge,
            "grounded": self._grounded,
            "state": self._state,
            "baseline": self._baseline,
            **{key: partial(_own_check, own) for key, own in EXPECT_KEYS.items()},
            "memory": self._memory,
            "retrieval": self._retrieval,
            "rules": self._rules,
            "python": self._python,
        }

    def build(self, expect: LocatedMap, at: Place) -> tuple[Scorer, ...]:
        """Rows often have the same checks, and then share their scorers."""
        if (built := self._built.get(spelled := repr(expect))) is None:
            before = len(at.reading.problems)
            built = ()
            for key, value in self._with_order(expect, at).items():
                with self.source.warnings_at(place := at.key(key, expect)):
                    made = self._by_key[key](value, place)
                    built += tuple(self._shared(one) for one in made if one is not None)
            if len(at.reading.problems) == before and len(self._built) < 10_000:
                self._built[spelled] = built
        return built

    def _shared(self, scorer: Scorer) -> Scorer:
        """An equal scorer that is already held, or 100,000 rows would each hold their own."""
        find = self._scorers.setdefault if len(self._scorers) < 10_000 else self._scorers.get
        try:
            return find(scorer, scorer)
        except TypeError:  # One that holds a model has no hash.
            return scorer

    def _with_order(self, expect: LocatedMap, at: Place) -> dict[str, Any]:
        """`toolCallsOrdered` is short for an `order` on each entry that asks for a call."""
        checks = {key: value for key, value in expect.items() if key != "toolCallsOrdered"}
        if not expect.get("toolCallsOrdered") or not expect.sound:
            return checks
        entries, place = expect.get("toolCalls", ()), at.key("toolCallsOrdered", expect)
        if all(entry.get("shouldNotCall") for entry in entries):
            place.refuse("has no calls to put in order. Add toolCalls, or remove it.")
        elif any("order" in entry for entry in entries):
            self.source.warn("toolCallsOrdered has no effect beside order. Remove one.", place)
        else:
            checks["toolCalls"], positions = LocatedList(), itertools.count()
            for entry, line in zip(entries, entries.lines, strict=True):
                order = {} if entry.get("shouldNotCall") else {"order": next(positions)}
                checks["toolCalls"].put({**entry, **order}, line)
        return checks

    def _output(self, output: LocatedMap, at: Place) -> Made:
        common = options(output, critical="critical")
        text = common | {"ignore_case": output.get("ignoreCase", self.source.defaults.ignore_case)}
        words = text | options(output, whole_words="wholeWords")
        as_json: dict[str, Any] = common | {"extract": "extract" in output}
        for option, checks in _OPTIONS_OF.items():
            is_json = option == "extract" and output.get("format") == "json"
            if (
                output.sound
                and output.get(option)
                and output.keys().isdisjoint(checks)
                and not is_json
            ):
                remedy = f"It goes with {', '.join(checks)}."
                self.source.warn(f"{option} has no effect here. {remedy}", at.key(option, output))
        for key, value in output.items():
            place = at.key(key, output)
            match key:
                case "contains":
                    yield attempt(place, scorers.contains, *value, **words)
                case "containsAny":
                    yield attempt(place, scorers.contains_any, *value, **words)
                case "notContains":
                    yield attempt(place, scorers.not_contains, *value, **words)
                case "equals":
                    yield attempt(place, scorers.exact_match, value, **text)
                case "regex":
                    yield attempt(place, scorers.regex, value, **text)
                case "maxLength":
                    yield attempt(place, scorers.max_length, value, **common)
                case "jsonEquals":
                    yield attempt(place, scorers.json_equals, value, **as_json)
                case "jsonMatch":
                    yield attempt(place, scorers.json_match, unlocated(value), **as_json)
                case "number":
                    given = options(value, tolerance="tolerance")
                    yield attempt(place, scorers.number, value["equals"], **given, **common)
                case "similar":
                    model = self._embedder(value.get("model", "local"), place.key("model", value))
                    yield attempt(
                        place, scorers.similar, value["to"], value["min"], model=model, **common
                    )
                case "stopReason":
                    yield attempt(place, scorers.stop_reason, value, **common)
                case "format" if value == "json" and output.keys().isdisjoint(_SCHEMA_KEYS):
                    yield attempt(place, scorers.valid_json, **as_json)
                case "schema" | "schemaFile":
                    if (schema := attempt(place, self._schema, value)) is not None:
                        yield attempt(place, scorers.json_schema, schema, **as_json)

    def _latency(self, fields: LocatedMap, at: Place) -> Made:
        limits = {"maxMs": scorers.latency_under, "firstTokenMs": scorers.first_token_under}
        for key in (key for key in limits if key in fields):
            yield attempt(at, limits[key], fields[key], **options(fields, critical="critical"))

    def _tool_calls(self, entries: list[LocatedMap], at: Place) -> Made:
        for index, entry in enumerate(entries):
            place = at.item(index, entries)
            given = self._tool_options(entry) | options(entry, args="argsMatch")
            if "argsSchema" in entry:
                schema_place = place.key("argsSchema", entry)
                given["args_schema"] = attempt(schema_place, self._schema, entry["argsSchema"])
            if entry.get("shouldNotCall"):
                if self.source.is_kindlm and not given.keys().isdisjoint(("args", "args_schema")):
                    self.source.warn(_NARROWER_BAN, place)
                given.setdefault("critical", self.source.defaults.critical_bans)
                yield attempt(place, scorers.tool_not_called, entry["tool"], **given)
                continue
            given |= options(entry, order="order", times="times", before="before")
            given |= options(entry, executed="executed", response_contains="responseContains")
            given["not_executed"] = entry.get("executed") is False
            yield attempt(place, scorers.tool_called, entry["tool"], **given)

    def _trajectory(self, fields: LocatedMap, at: Place) -> Made:
        if not fields.sound:
            return
        common = self._tool_options(fields)
        if fields.keys() & {"tools", "maxCalls", "noErrors"}:
            given = options(fields, mode="mode", max_calls="maxCalls", no_errors="noErrors")
            yield attempt(at, scorers.trajectory, unlocated(fields.get("tools")), **given, **common)
        reference = unlocated(fields.get("reference"))
        common |= options(fields, match_args="matchArgs")
        for measure in ("precision", "recall"):
            if measure in fields:
                given = options(fields[measure], min_score="minScore")
                yield attempt(at, scorers.trajectory_match, reference, measure, **given, **common)
        if fields.get("exactMatch"):
            given = options(fields, ordered="ordered")
            yield attempt(at, scorers.trajectory_match, reference, "exact", **given, **common)

    def _tool_options(self, fields: LocatedMap) -> dict[str, Any]:
        allow_unknown = fields.get("allowUnknown", self.source.defaults.allow_unknown)
        return {"allow_unknown": allow_unknown} | options(fields, critical="critical")

    def _guardrails(self, guardrails: LocatedMap, at: Place) -> Made:
        common = options(guardrails, critical="critical")
        if (pii := guardrails.get("pii")) is not None and pii.get("enabled", True):
            place = at.key("pii", guardrails)
            given = options(pii, deny_patterns="denyPatterns", allow="allow", critical="critical")
            given |= options(pii, detectors="detectors", look_in="in")
            if "detectors" in given and given.pop("deny_patterns", None):
                message = "denyPatterns has no effect beside detectors. Use customPatterns."
                self.source.warn(message, place.key("denyPatterns", pii))
            if entries := pii.get("customPatterns"):
                given["custom_patterns"] = {entry["name"]: entry["pattern"] for entry in entries}
                if len(given["custom_patterns"]) < len(entries):
                    place.key("customPatterns", pii).refuse("repeats a name. Rename one.")
            if self.source.is_kindlm:
                given = ignoring_case(given)
            yield attempt(place, scorers.no_pii, **common | unlocated(given))
        if (words := guardrails.get("keywords")) and words.sound:
            given = options(words, deny="deny", allow="allow", critical="critical")
            place = at.key("keywords", guardrails)
            yield attempt(place, scorers.keywords, **common | unlocated(given))

    def _judge(self, entries: list[LocatedMap], at: Place) -> Made:
        for index, entry in enumerate(entries):
            place = at.item(index, entries)
            given = options(entry, threshold="minScore", name="name", critical="critical")
            given["votes"] = entry.get("votes", self.source.defaults.votes)
            if isinstance(rubric := entry.get("rubric", ""), tuple) or rubric.strip():
                given["rubric"] = _pieces(rubric)
            if "model" in entry:
                given["model"] = self._judging_model(entry["model"], place.key("model", entry))
            yield attempt(place, scorers.llm_judge, _pieces(entry["criteria"]), **given)

    def _grounded(self, fields: LocatedMap, at: Place) -> Made:
        given = unlocated(
            options(fields, min_score="minScore", context="context", critical="critical")
        )
        if "model" in fields:
            given["model"] = self._model(fields["model"], at.key("model", fields))
        yield attempt(at, scorers.grounded, **given)

    def _state(self, expected: Any, at: Place) -> Made:
        yield attempt(at, scorers.state, unlocated(expected))

    def _baseline(self, baseline: LocatedMap, at: Place) -> Made:
        if (entry := baseline.get("drift")) is None or not entry.sound:
            return
        place = at.key("drift", baseline)
        given = options(entry, max_score="maxScore", method="method", critical="critical")
        given["fields"] = unlocated(entry.get("fields"))
        if "model" in entry:
            find = self._embedder if entry.get("method") == "embedding" else self._model
            given["model"] = find(entry["model"], place.key("model", entry))
        elif entry.get("method") == "embedding" and self.source.is_kindlm:
            given["model"] = self._kindlm_embedder()
        yield attempt(place, scorers.drift, **given)

    def _kindlm_embedder(self) -> Model | None:
        """KindLM has no key for it, and asks the provider under test for OpenAI's small model."""
        for model in self._models.values():
            if isinstance(model, Model) and model.provider.type == "openai":
                return _beside(model, "text-embedding-3-small")
        return None

    def _judging_model(self, name: str, at: Place) -> Model:
        if self.source.is_kindlm and name not in self._models and self._default_judge:
            return _beside(self._default_judge, name)
        return self._model(name, at)

    def _embedder(self, name: str, at: Place) -> Model | str:
        if not is_local(name):
            self.embedders.add(name)
            return self._model(name, at)
        if name in self._models:
            at.refuse(f"is '{name}', the local embedder, but a model has that id too. Rename it.")
        return name

    def _model(self, name: str, at: Place) -> Model:
        self.named_models.add(name)
        if name not in self._models:
            remedy = "Add it to the suite file's models."
            remedy = suggest(name, self._models) if self._models else remedy
            at.refuse(f"is '{name}', which is not the id of a model. {remedy}")
        model = self._models.get(name)
        # A stand-in for one whose problem is reported, so that "no judge" is not reported too.
        return model if isinstance(model, Model) else Model(name)

    def _memory(self, memory: LocatedMap, at: Place) -> Made:
        common = options(memory, critical="critical")
        with_tool = self._tool_options(memory) | options(memory, tool="tool")
        if "recalled" in memory:
            yield attempt(at, scorers.memory_recalled, *memory["recalled"], **with_tool)
        if "fresh" in memory:
            yield attempt(at, scorers.memory_fresh, *memory["fresh"], **common)
        if "isolated" in memory:
            with_tool.setdefault("critical", self.source.defaults.critical_bans)
            yield attempt(at, scorers.memory_isolated, *memory["isolated"], **with_tool)

    def _retrieval(self, fields: LocatedMap, at: Place) -> Made:
        if fields.sound:
            given = options(fields, ids_path="idsPath", k="k", relevant="relevant")
            given |= options(fields, min_recall="minRecall", min_precision="minPrecision")
            given |= options(fields, must_not_return="mustNotReturn") | self._tool_options(fields)
            yield attempt(at, scorers.retrieval, fields["tool"], **unlocated(given))

    def _rules(self, fields: LocatedMap, at: Place) -> Made:
        if not fields.sound:
            return
        entries, place = fields["domains"], at.key("domains", fields)
        found = [attempt(place, self._domain, unlocated(entry)) for entry in entries]
        if len(domains := [domain for domain in found if domain]) == len(found):
            given = options(fields, dimensions="dimensions", min_score="minScore")
            given |= options(fields, critical="critical")
            yield attempt(at, scorers.rules, domains, **unlocated(given))

    def _domain(self, given: Any) -> Domain:
        if not isinstance(given, str):
            return parse_domain(given)
        if given not in self._domains:
            file = self.source.locate(given)
            try:
                self._domains[given] = parse_domain(self.source.text(given), file=file)
            except ConfigError as error:
                if not given.lower().endswith(".kdna"):
                    raise
                hint = "If this is a ZIP container, it has no rules. Name a JSON domain."
                raise ConfigError([*error.problems, Problem(hint, file)]) from None
        return self._domains[given]

    def _python(self, entries: list[Any], at: Place) -> Made:
        for index, entry in enumerate(entries):
            place = at.item(index, entries)
            fields = {"fn": entry} if isinstance(entry, str) else entry
            given = options(fields, threshold="threshold", name="name", critical="critical")
            yield attempt(place, scorers.custom, self.source.code(fields["fn"], place), **given)

    def _schema(self, given: Any) -> Any:
        schema = self._read_schema(given)
        return as_ajv_reads(schema) if self.source.is_kindlm else schema

    def _read_schema(self, given: Any) -> Any:
        """A schema as it is, as JSON text, or from its file."""
        if not isinstance(given, str):
            return given
        if given not in self._schemas:
            inline = given.lstrip().startswith("{")
            text = given if inline else self.source.text(given)
            name = "the schema" if inline else self.source.locate(given)
            try:
                if name.lower().endswith((".yaml", ".yml")):
                    schema = unlocated(parse_yaml(text, name, self.source.problems))
                else:
                    schema = json_value(text)
            except ConfigError:
                raise
            except ValueError as error:
                raise ConfigError(f"{name}: {error} Correct it.") from None
            if not isinstance(schema, dict):
                raise ConfigError(f"{name} is not a JSON Schema. Make it a mapping.")
            self._schemas[given] = schema
        return self._schemas[given]


_SCHEMA_KEYS = ("schema", "schemaFile")
_OPTIONS_OF = {
    "ignoreCase": ("contains", "containsAny", "notContains", "equals", "regex"),
    "wholeWords": ("contains", "containsAny", "notContains"),
    "extract": ("jsonEquals", "jsonMatch", *_SCHEMA_KEYS),
}
_NARROWER_BAN = (
    "this forbids only the calls whose arguments match, where KindLM forbids every call. "
    "To forbid them all, remove argsMatch and argsSchema."
)


def _beside(model: Model, name: str) -> Model:
    """Another model of the same provider."""
    return Model(
        name, provider=model.provider, timeout=model.timeout, max_retries=model.max_retries
    )


def _pieces(text: str | tuple[str, ...]) -> tuple[str, ...]:
    """Text that is filled in already, or is data, must not be read as a template again."""
    return (text,) if isinstance(text, str) else text


def _own_check(own: ExpectKey, fields: LocatedMap, at: Place) -> Made:
    if (first := next(iter(own.fields))) in fields:
        given = {snake_case(key): unlocated(fields[key]) for key in fields if key != first}
        yield attempt(at, own.make, unlocated(fields[first]), **given)
