"""One go at a trial, and what stands in for the model in it: nothing, a script or a recording."""

import hashlib
import os
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from msgspec import structs

from trialrun.core.agent import Agent
from trialrun.core.errors import MissingEvidence
from trialrun.core.http import Http
from trialrun.core.model import Model, ModelReply, ModelRequest
from trialrun.core.recorder import Recorder
from trialrun.core.results import Evidence
from trialrun.core.transcript import Spend, Usage
from trialrun.core.values import jsondata
from trialrun.core.values.commands import command_line, typeable
from trialrun.core.values.secrets import Secrets
from trialrun.core.values.text import count
from trialrun.engine.planning.plan import Job, Plan
from trialrun.engine.trial.calls import OwnCalls
from trialrun.engine.trial.warnings import NO_REQUEST_SEEN
from trialrun.providers.client import ModelClient
from trialrun.providers.registry import PLAIN_HTTP_TYPES
from trialrun.replay.cassettes.cassette import Call, Recording, file_name
from trialrun.replay.cassettes.player import CassettePlayer
from trialrun.replay.context import Link, linked
from trialrun.replay.intercept.router import TrafficRouter
from trialrun.replay.scripts import ScriptPlayer
from trialrun.replay.tools.wrapped import WRAPPED

if TYPE_CHECKING:
    from trialrun.replay.model_calls import ModelCalls

Kind = Literal["live", "record", "replay", "script"]


@dataclass(slots=True, kw_only=True)
class SuiteContext:
    """All that one suite's trials share."""

    plan: Plan
    client: ModelClient
    router: TrafficRouter
    secrets: Secrets
    http: Http
    # Whether `http` is ours, and not a caller's function.
    has_own_transport: bool = False
    _ids: list[str] = field(default_factory=list)

    def new_trial_id(self) -> str:
        if not self._ids:
            # Many at once, since asking the system costs more than a check.
            self._ids = os.urandom(16 * 64).hex(" ", 16).split()
        return self._ids.pop()

    def runs_only_our_code(self, agent: Agent) -> bool:
        model = agent.called_model()
        is_plain = agent.is_a_model and (model is None or model.provider.type in PLAIN_HTTP_TYPES)
        return is_plain and self.has_own_transport and self.plan.suite.fixture is None


def first_kind(plan: Plan, job: Job, old: Recording | None) -> Kind:
    """A recording wins over a script, and `record` tries what it has before it makes anything."""
    if plan.mode == "live":
        return "live"
    has_recording = old is not None and old.has_agent
    if plan.mode == "replay":
        return "script" if job.planned.case.script and not has_recording else "replay"
    return "replay" if plan.mode == "record" and has_recording else "record"


class Attempt:
    def __init__(self, context: SuiteContext, job: Job, kind: Kind, old: Recording | None) -> None:
        self.context, self.job, self.kind = context, job, kind
        self.old = old = old or Recording(job.variant, job.repeat)
        case, mode = job.planned.case, context.plan.mode
        self.agent = job.planned.agents[job.variant]
        self.recorder = Recorder()
        self.calls = OwnCalls(context.client, keep_artifacts=context.plan.artifacts)
        self.script = ScriptPlayer(case.script) if kind == "script" and case.script else None
        self._player: CassettePlayer | None = None
        self._judge_player: CassettePlayer | None = None
        if kind != "live":
            self._player = self._new_player(old.calls if kind == "replay" else (), kind == "record")
            judged = () if mode == "rerecord" else old.judge_calls
            self._judge_player = self._new_player(judged, mode != "replay")
        self._link: Link | None = None

    def _new_player(self, recorded: Sequence[Call], records: bool) -> CassettePlayer:
        return CassettePlayer(
            recorded,
            records=records,
            rules=self.context.plan.suite.replay,
            secrets=self.context.secrets,
            advise=self._advise,
        )

    @property
    def link(self) -> Link:
        """Where the agent's own code sends its model calls and wrapped tools."""
        if self._link is None:
            from trialrun.replay.model_calls import ModelCalls
            from trialrun.replay.tools.tool_calls import ToolCalls

            models = ModelCalls(self.recorder, self.context.secrets, self._player, self.script)
            recorded = self.old.tools if self.kind == "replay" else None
            self._link = Link(
                models, ToolCalls(self.recorder, models, self.job.planned.case.tools, recorded)
            )
        return self._link

    def base_url(self, provider: str) -> str:
        return self.context.router.gateway.base_url(self.link, provider)

    def child_environment(self) -> dict[str, str]:
        return self.context.router.gateway.environment(self.link)

    def ask_agent(
        self, model: Model | None, request: ModelRequest
    ) -> Awaitable[tuple[ModelReply, Spend]]:
        if self.script is None and model is not None:
            return self.calls.ask("agent", self._player, model, request)
        return self._ask_script()

    async def _ask_script(self) -> tuple[ModelReply, Spend]:
        if self.script is None:
            message = "this case has no script, and the suite has no model. Give it one of them."
            raise MissingEvidence(message, "replay_miss")
        return ModelReply(self.script.next_reply(self.recorder.turn)), Spend()

    async def ask_judge(self, model: Model, request: ModelRequest) -> ModelReply:
        return (await self.calls.ask("judge", self._judge_player, model, request))[0]

    @contextmanager
    def watching(self) -> Iterator[None]:
        """While the agent runs. A model that we call ourselves needs no watching."""
        if self.agent.is_a_model and self.context.plan.suite.fixture is None:
            yield
            return
        with self.context.router.connect(self.link), linked(self.link):
            yield

    @contextmanager
    def judging(self) -> Iterator[None]:
        """While a user's scorer runs: a model that it calls for itself is a judge too."""
        from trialrun.replay.model_calls import ModelCalls

        models = ModelCalls(Recorder(), self.context.secrets, self._judge_player, None)
        link = Link(models)
        try:
            with self.context.router.connect(link), linked(link):
                yield
        finally:
            self._settle(models)
            self.calls.costs["judge"] += [e.cost_usd for e in models.exchanges if e.succeeded]
        if models.error is not None:
            raise models.error

    def _settle(self, models: "ModelCalls") -> None:
        models.settle(self.context.plan.suite.origin.prices)
        self.calls.spent += [e.cost_usd for e in models.exchanges if e.is_live and e.succeeded]
        self.calls.price_warnings |= {e.price_warning for e in models.exchanges if e.price_warning}
        self.calls.unusable = self.calls.unusable or models.unusable

    def end_agent(self) -> MissingEvidence | None:
        """Finish the transcript. Returns what went wrong with the model, even if it was hidden."""
        models = self._link.models if self._link else None
        if models is not None:
            self._settle(models)
            self.recorder.also_offer(WRAPPED if self.agent.runs_in_process else ())
        if self.kind == "replay":
            for turn, recorded in zip(self.recorder.turns, self.old.turns, strict=False):
                turn.spend.latency_ms = recorded.latency_ms
                if recorded.usage or any("usage" in gap.hides for gap in turn.gaps):
                    turn.spend.usage = recorded.usage
                # Only a model that we call ourselves is priced anew.
                if turn.spend.cost_usd is None or not self.agent.is_a_model:
                    turn.spend.cost_usd = recorded.cost_usd
        return models.error if models else None

    def own_calls(self) -> Iterator[tuple[object, Usage | None]]:
        """The requests for a reply that the agent's own code made, and that a model answered."""
        for exchange in self._link.models.exchanges if self._link and self._link.models else ():
            if (
                exchange.succeeded
                and exchange.is_read
                and exchange.body
                and not exchange.inside_tool
            ):
                yield exchange.body, exchange.usage()

    @property
    def saw_requests(self) -> bool:
        own = (
            self._link is not None and self._link.models is not None and self._link.models.exchanges
        )
        return bool(own or self.calls.costs["agent"] or (self.script and self.script.has_begun))

    @property
    def saw_paid_requests(self) -> bool:
        exchanges = self._link.models.exchanges if self._link and self._link.models else ()
        return bool(self.calls.costs["agent"]) or any(not e.is_housekeeping for e in exchanges)

    @property
    def tools_run(self) -> list[str]:
        """The wrapped tools that really ran."""
        return (
            [run.name for run in self._link.tools.runs] if self._link and self._link.tools else []
        )

    def leftovers(self) -> MissingEvidence | None:
        """For an agent that ran to its end: what it should have used, and did not."""
        if self.kind == "live":
            return None
        if (self.script or self.old.calls) and not self.saw_requests:
            what = "has unused steps in its script" if self.script else "has a recording"
            remedy = "" if self.script else " If it needs no model now, delete its cassette."
            message = f"this trial {what}, but {NO_REQUEST_SEEN}{remedy}"
            return MissingEvidence(message, "replay_miss")
        try:
            if self.script is not None and self.recorder.stop_reason != "max_turns":
                self.script.finish()
            if self.kind == "replay" and self._player is not None:
                self._player.require_all_used()
                if self._link and self._link.tools and (left := self._link.tools.unused):
                    return self._player.miss(
                        f"the agent did not call {left[0].name}, as it was recorded to."
                    )
        except MissingEvidence as error:
            return error
        return None

    def evidence(self, *, missed: bool) -> Evidence:
        own = self.agent.evidence(self.job.planned.case, "live")
        if own == "logged":
            return own
        if self.kind == "replay" and (self.old.has_agent or missed):
            return "replayed"
        return "scripted" if self.kind == "script" else "live"

    def recording(self, *, judged: bool) -> Recording:
        """What the cassette should hold now. Without `judged`, the judges' part stays as it was."""
        new = self.old
        if self.kind == "record" and self._player is not None:
            tool_calls = self._link.tools if self._link else None
            tools = tool_calls.stored_runs(self._player) if tool_calls else []
            turns = [_rounded(turn.spend) for turn in self.recorder.turns]
            turns = turns if tools or self._player.calls else []
            new = structs.replace(new, turns=turns, calls=self._player.calls, tools=tools)
        if judged and self._judge_player is not None:
            new = structs.replace(new, judge_calls=self._judge_player.calls)
        return new

    def sample(self) -> str | None:
        """Names the script or recording behind this trial. A live trial has none."""
        if self.kind == "script":
            steps = jsondata.encode_exact(jsondata.plain(self.job.planned.case.script))
            return hashlib.sha256(steps).hexdigest()[:16]
        recording = self.recording(judged=False) if self.kind != "live" else None
        return recording.digest() if recording and recording.has_agent else None

    @property
    def judge_calls(self) -> list[Call]:
        return self._judge_player.calls if self._judge_player else []

    def _advise(self) -> str:
        plan, job = self.context.plan, self.job
        name, folder = job.planned.case.name, plan.cassettes
        lines = []
        if folder and self.old.has_agent:
            lines.append(f"The recording is in {folder.path}/{file_name(name)}.")
        elif folder:
            others = [r.repeat for r in folder.recordings(name) if r.variant == job.variant]
            if others and job.repeat not in others:
                lines.append(f"Only {count(len(others), 'repeat')} of this case can be replayed.")
        if command := plan.suite.origin.record_command:
            return "\n".join([*lines, f"To record it: {command}"])
        if (path := plan.suite.origin.path) is None:
            return " ".join([*lines, 'To record it, run with mode="record" and cassettes=FOLDER.'])
        verb = "assay" if plan.suite.origin.assay else "test"
        arguments = [verb, path, "-k", typeable(name), "--record"]
        if plan.in_rounds:
            # How many trials a case needs depends on all the others.
            return "\n".join([*lines, f"To record it: {command_line('test', path, '--record')}"])
        if len(plan.variants) > 1:
            arguments += ["--variant", job.variant]
        if (repeats := len(job.planned.repeats[job.variant])) > 1:
            arguments += ["--repeat", str(repeats)]
        return "\n".join([*lines, f"To record it: {command_line(*arguments)}"])


def _rounded(spend: Spend) -> Spend:
    latency = spend.latency_ms
    return structs.replace(spend, latency_ms=None if latency is None else round(latency, 1))
