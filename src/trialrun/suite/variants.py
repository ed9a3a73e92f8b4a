"""What a suite file tests: its agents or, where it has none, its models."""

import os
from collections.abc import Mapping
from typing import Any

from trialrun.core.agent import Agent
from trialrun.core.model import Endpoint, Model, Price, Provider
from trialrun.core.text import suggest
from trialrun.inputs.located import LocatedMap, unlocated
from trialrun.inputs.shapes import Place
from trialrun.suite.source import Source, attempt, options


def variants_of(suite: LocatedMap, written: Mapping[str, Any], source: Source, at: Place) -> Any:
    """The `agent` of the `Suite`.

    A bare `Agent` takes the place of one whose problem is reported, so that the cases can still be
    checked. `written` is the file before it was read, which still names those.
    """
    models = _models(suite, written, source, at)
    timeout_ms = suite.get("defaults", {}).get("timeoutMs")
    if "agents" in written and isinstance(written["agents"], dict) and written["agents"]:
        agents, place = suite.get("agents", {}), at.key("agents", suite)
        return {
            name: _agent(agents.get(name), timeout_ms, source, place.key(name, agents))
            for name in written["agents"]
        }
    if "agent" in written or "agents" in written:
        return _agent(suite.get("agent"), timeout_ms, source, at.key("agent", suite))
    return models or (None if suite.sound else Agent())


def _agent(fields: LocatedMap | None, timeout_ms: float | None, source: Source, at: Place) -> Agent:
    if not fields or not fields.sound:
        return Agent()
    kind = next(key for key in fields if key != "stdin")
    place = at.key(kind, fields)
    return attempt(place, _make_agent, fields, timeout_ms, source, place) or Agent()


def _make_agent(fields: LocatedMap, timeout_ms: float | None, source: Source, at: Place) -> Agent:
    # Each kind is imported only by a suite that uses it.
    if "python" in fields:
        from trialrun.agents.python import PythonAgent

        return PythonAgent(source.code(fields["python"], at))
    if "command" in fields:
        from trialrun.agents.command import CommandAgent

        folder = os.path.abspath(source.folder) if source.on_disk else None
        return CommandAgent(
            unlocated(fields["command"]), cwd=folder, **options(fields, stdin="stdin")
        )
    if "http" in fields:
        from trialrun.agents.http import HttpAgent

        return HttpAgent(_endpoint(fields["http"]), timeout=timeout_ms and timeout_ms / 1000)
    from trialrun.agents.transcripts import LoggedAgent

    path = fields["transcripts"]
    return LoggedAgent.from_text(source.text(path), source.locate(path))


def _endpoint(http: LocatedMap) -> Endpoint:
    return Endpoint(
        url=http["url"],
        method=http.get("method", "POST").upper(),
        headers=dict(http.get("headers", {})),
        **options(http, body="body", response_path="responsePath"),
        **options(http, tool_calls_path="toolCallsPath", model_id_path="modelIdPath"),
        **options(
            http.get("usagePaths", {}),
            input_tokens_path="inputTokens",
            output_tokens_path="outputTokens",
            total_tokens_path="totalTokens",
        ),
    )


def _models(
    suite: LocatedMap, written: Mapping[str, Any], source: Source, at: Place
) -> dict[str, Model | Agent]:
    entries, defaults = suite.get("models", ()), suite.get("defaults", {})
    providers = _providers(suite.get("providers", {}), at.key("providers", suite))
    models: dict[str, Model | Agent] = {}
    for index, entry in enumerate(entries):
        place = at.key("models", suite).item(index, entries)
        name = entry.get("id", entry["model"])
        if name in models:
            place.refuse(f"repeats the id '{name}'. Give each model its own id.")
        provider = _provider_of(entry, providers, place.key("provider", entry))
        models[name] = _model(entry, provider, defaults, source) if provider else Agent()
    for entry in written["models"] if isinstance(written.get("models"), list) else ():
        if isinstance(entry, dict) and isinstance(entry.get("id"), str):
            models.setdefault(entry["id"], Agent())
    if (judge := defaults.get("judgeModel")) and judge not in models:
        place = at.key("defaults", suite).key("judgeModel", defaults)
        place.refuse(f"is '{judge}', which is not the id of a model. {suggest(judge, models)}")
    return models


def _model(
    entry: LocatedMap, provider: Provider, defaults: Mapping[str, Any], source: Source
) -> Model:
    params, price = entry.get("params", {}), entry.get("price")
    return Model(
        entry["model"],
        provider=provider,
        stop_sequences=tuple(params.get("stopSequences", ())),
        price=Price(price["input"], price["output"], price.get("cachedInput")) if price else None,
        timeout=defaults.get("timeoutMs", source.defaults.timeout_ms) / 1000,
        max_retries=defaults.get("maxRetries", source.defaults.max_retries),
        **options(params, temperature="temperature", max_tokens="maxTokens", top_p="topP"),
        **options(params, seed="seed", extra="extra"),
    )


def _provider_types() -> list[str]:
    from trialrun.providers.codec import provider_types

    return list(provider_types())


def _providers(entries: Mapping[str, LocatedMap], at: Place) -> dict[str, Provider | None]:
    providers: dict[str, Provider | None] = dict.fromkeys(entries)
    for name, entry in entries.items():
        if (kind := entry.get("type", name)) not in (known := _provider_types()):
            place = at.key(name, entries)
            place = place.key("type", entry) if "type" in entry else place
            hint = "" if "type" in entry else " A name of your own needs a type."
            place.report(f"there is no provider type '{kind}'. {suggest(kind, known)}{hint}")
            continue
        providers[name] = Provider(
            kind,
            headers=dict(entry.get("headers", {})),
            **options(entry, api_key_env="apiKeyEnv", base_url="baseUrl"),
            **options(entry, organization="organization", api="api"),
        )
    return providers


def _provider_of(
    model: LocatedMap, providers: Mapping[str, Provider | None], at: Place
) -> Provider | None:
    if "provider" not in model and len(providers) > 1:
        at.refuse(f"is missing. Choose from: {', '.join(providers)}.")
        return None
    name = model.get("provider") or next(iter(providers), Provider().type)
    if name in providers:
        return providers[name]
    if name in (known := _provider_types()):
        return Provider(name)
    at.refuse(
        f"is '{name}', which is unknown. {suggest(name, dict.fromkeys([*providers, *known]))}"
    )
    return None
