"""Scores one transcript. No check passes on an agent that did not get to the end."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from functools import lru_cache
from operator import attrgetter
from typing import Any

from msgspec import structs

from trialrun.core.case import Case, as_written
from trialrun.core.errors import ConfigError, MissingEvidence, describe_exception
from trialrun.core.model import Model, ModelReply, ModelRequest
from trialrun.core.results import Outcome, Reference, ScoreResult, Status, TrialError, trial_status
from trialrun.core.score import PASSED, Score, ScoreKind
from trialrun.core.transcript import Message, StopReason, Transcript
from trialrun.core.values import jsondata
from trialrun.engine.planning.checks import NO_JUDGE, Check
from trialrun.engine.planning.plan import Job, Plan
from trialrun.engine.trial.agent_step import AgentResult
from trialrun.engine.trial.attempt import Attempt
from trialrun.gates.evidence import ROUNDING
from trialrun.providers.embeddings.vectors import Vector, for_embedding, is_local
from trialrun.replay.cassettes.cassette import Call, Recording
from trialrun.system.containment import TimedOut, TrialThread, contain

_UNFINISHED: dict[StopReason, str] = {
    "truncated": "the answer was cut off at the token limit. Raise maxTokens.",
    "refused": "the model refused. If it should, check for it with output.stopReason: refused.",
    "blocked": "the provider's safety filter blocked the request or the answer.",
    "max_turns": "the model was still calling tools when maxTurns ran out.",
}
_DOUBT = (
    "the result turns on messages or calls that may not belong to this turn: they may be examples "
    "in the prompt, or repeated from before. Return only what the agent did in this turn."
)
_REDACTED = (
    "part of the transcript was redacted when it was stored, and may be what this check looks for. "
    "Run it live, or narrow replay.redact."
)
_NAME = attrgetter("name")
NOT_SCORED = "not scored, because the agent did not finish"


class Scoring:
    """One trial's scoring, and the `ctx` that its scorers are handed."""

    def __init__(self, attempt: Attempt, agent_result: AgentResult, thread: TrialThread) -> None:
        self._attempt = attempt
        self._job = attempt.job
        self._agent_result = agent_result
        self._thread = thread
        self._calls = attempt.calls
        self._judge = attempt.context.plan.suite.judge
        self._timeout = attempt.context.plan.timeout
        self._error = agent_result.error
        # What the check that is running sees, and its threshold.
        self._seen, self._bar = agent_result.transcript, 1.0

    @property
    def baseline(self) -> Reference | None:
        return self._attempt.context.plan.reference(self._job.planned.case.name, self._job.variant)

    async def run_sync(self, function: Callable[..., Any], *args: Any) -> Any:
        return await self._thread.run(function, *args)

    async def ask_judge(self, model: Model | None, request: ModelRequest) -> ModelReply:
        if (model := model or self._judge) is None:
            raise MissingEvidence(NO_JUDGE)
        return await self._attempt.ask_judge(model, request)

    async def judge(
        self,
        criteria: str,
        *,
        rubric: str | None = None,
        model: Model | None = None,
        votes: int = 1,
    ) -> Score:
        from trialrun.scorers import llm_judge

        scorer = llm_judge(criteria, rubric=rubric, model=model, votes=votes, threshold=self._bar)
        result = scorer.score(self._seen, self._job.planned.case, self)
        return Score.of(await result if inspect.isawaitable(result) else result)

    async def embed(self, texts: Sequence[str], *, model: Model | str = "local") -> list[Vector]:
        if isinstance(texts, str) or not all(isinstance(t, str) and t.strip() for t in texts):
            raise MissingEvidence("ctx.embed takes a list of texts, none of them blank.")
        if not texts:
            return []
        try:
            if isinstance(model, Model):
                request = ModelRequest([Message("user", text) for text in texts])
                return (await self._attempt.ask_judge(for_embedding(model), request)).vectors
            if not isinstance(model, str) or not is_local(model):
                raise ConfigError("ctx.embed's model is a Model, local or local:NAME_OR_FOLDER.")
            from trialrun.providers.embeddings.local import local_embedder

            folder = self._attempt.context.plan.suite.origin.folder
            embedder = await self.run_sync(local_embedder, model, folder)
            return list(await self.run_sync(embedder.embed, texts))
        except ConfigError as error:
            raise MissingEvidence(str(error)) from None

    async def outcome(self) -> Outcome:
        job, agent_result = self._job, self._agent_result
        case, transcript = job.planned.case, agent_result.transcript
        completed = agent_result.error is None
        scores = []
        verdicts: list[Call] = []
        # A fresh, whole transcript needs none of the care in `_score`.
        is_plain = (
            completed
            and agent_result.fresh
            and agent_result.evidence != "replayed"
            and not transcript.doubtful
            and not transcript.gaps
        )
        shown = self._attempt.agent.shown_to_scorers(transcript) if is_plain else None
        written = as_written(case)
        for check in job.planned.checks:
            if shown is not None and check.scorer.is_instant and check.part is None:
                scores.append(self._at_once(check, shown, written))
                continue
            before = len(self._attempt.judge_calls)
            scores.append(await self._result(check))
            verdicts += self._attempt.judge_calls[before:] if check.scorer.kind != "drift" else []
        sample = agent_result.sample
        if sample and verdicts and agent_result.fresh and agent_result.evidence != "scripted":
            # A judge that was asked anew is a new draw, even of the same answer.
            sample += Recording("", 0, calls=verdicts).digest()
        stop = transcript.stop_reason
        if stop and not any(check.scorer.accepts(stop) for check in job.planned.checks):
            scores.append(_unfinished(stop, case))
        elif completed and not stop and (gap := transcript.gap_hiding("ending")):
            reason = gap.explain("ending")
            self._error = self._error or TrialError("provider", reason)
            scores.append(
                ScoreResult("finished", "error", None, 1.0, reason, None, "finish", case.critical)
            )
        judged = self._calls.judge_cost_usd
        own = transcript.cost_usd if completed else None
        return Outcome(
            case=case.name,
            variant=job.variant,
            repeat=job.repeat,
            status=trial_status(scores, self._error),
            evidence=agent_result.evidence,
            scores=tuple(scores),
            error=self._error,
            cost_usd=None if own is None or judged is None else own + judged,
            known_cost_usd=_known_cost(transcript) + sum(filter(None, self._calls.costs["judge"])),
            judge_cost_usd=judged,
            latency_ms=transcript.latency_ms if completed else None,
            split=case.split,
            completed=completed,
            ran=agent_result.ran,
            spent_usd=self._spent(own),
            sample=sample,
            extra=job.extra or agent_result.extra,
            tools=tuple(map(_NAME, transcript.tool_calls))
            if completed and transcript.tools_visible
            else None,
        )

    def _spent(self, agent_cost: float | None) -> float | None:
        """An agent that calls its model unseen may have reported the cost, or not."""
        spent = self._calls.spent
        if (
            self._agent_result.fresh
            and self._attempt.kind in ("live", "record")
            and not self._attempt.saw_paid_requests
        ):
            spent = [*spent, agent_cost if self._agent_result.evidence == "live" else 0.0]
        return None if None in spent else sum(filter(None, spent), 0.0)

    async def _result(self, check: Check) -> ScoreResult:
        if self._agent_result.error is None:
            try:
                return _scored(check, await self._score(check))
            except MissingEvidence as missing:
                return self._missing(check, missing)
        # A turn that a later one followed is whole, so what it failed stays failed.
        is_over = (
            check.part is not None and check.part[0] < len(self._agent_result.transcript.turns) - 1
        )
        is_final = check.scorer.failure_is_final or (is_over and not check.scorer.may_call_model)
        if is_final and self._seen_by(check) is not None:
            try:
                if (result := _scored(check, await self._score(check))).status == "fail":
                    return result
            except MissingEvidence:
                pass
        return unscored(check, NOT_SCORED)

    def _at_once(self, check: Check, transcript: Transcript, case: Case) -> ScoreResult:
        scorer = check.scorer
        try:
            if (score := scorer.score(transcript, case, None)) is not PASSED:
                return _scored(check, Score.of(score))
        except MissingEvidence as missing:
            return self._missing(check, missing)
        except Exception as error:
            return self._missing(check, _raised(error))
        return _passed(check.name, scorer.threshold, scorer.kind, check.critical, check.turn)

    def _missing(self, check: Check, missing: MissingEvidence) -> ScoreResult:
        self._error = self._error or TrialError(missing.kind, f"{check.name}: {missing.message}")
        result = unscored(check, missing.message)
        return structs.replace(result, details=jsondata.plain(missing.details))

    def _seen_by(self, check: Check) -> Transcript | None:
        transcript = self._attempt.agent.shown_to_scorers(self._agent_result.transcript)
        return transcript if check.part is None else transcript.part(*check.part)

    async def _score(self, check: Check) -> Score:
        transcript = self._seen_by(check)
        if transcript is None:
            return Score(0.0, reason="the conversation ended before this turn")
        with self._attempt.judging() if check.scorer.runs_user_code else nullcontext():
            score = await self._apply(check, transcript)
        from_storage = self._agent_result.evidence == "replayed" or not self._agent_result.fresh
        if from_storage and score.value and _is_redacted(check.scorer.searched(transcript)):
            raise MissingEvidence(_REDACTED)
        if transcript.doubtful and not check.scorer.judge_calls():
            # Twice, as the evidence rule asks: without what is doubtful, and with it.
            other = await self._apply(check, transcript.with_doubts())
            if _scored(check, score).status != _scored(check, other).status:
                raise MissingEvidence(_DOUBT)
        return score

    async def _apply(self, check: Check, transcript: Transcript) -> Score:
        self._seen, self._bar = transcript, check.scorer.threshold
        error: BaseException | None = None
        try:
            result: Any = check.scorer.score(transcript, as_written(self._job.planned.case), self)
        except (Exception, SystemExit) as raised:
            result, error = None, raised
        if inspect.isawaitable(result):
            pending: Awaitable[Any] = result
            result, error = await contain(lambda: pending, self._timeout)
        if isinstance(error, MissingEvidence):
            raise error
        if isinstance(error, TimedOut):
            raise MissingEvidence(f"the scorer took more than {self._timeout:g} s.", "timeout")
        if error is not None:
            raise _raised(error)
        check.scorer.require_settled(transcript, score := Score.of(result))
        return score


def _raised(error: BaseException) -> MissingEvidence:
    return MissingEvidence(f"the scorer raised {describe_exception(error)}")


@lru_cache(maxsize=1024, typed=True)
def _passed(
    name: str, threshold: float, kind: ScoreKind, critical: bool, turn: str | None
) -> ScoreResult:
    return ScoreResult(name, "pass", 1.0, threshold, kind=kind, critical=critical, turn=turn)


def _is_redacted(value: Any) -> bool:
    return value is not None and b"[redacted:" in jsondata.encode_exact(value)


def _scored(check: Check, score: Score) -> ScoreResult:
    threshold = check.scorer.threshold
    if score.value >= threshold - ROUNDING:
        return _result(check, "pass", score, jsondata.as_text(score.reason))
    reason = score.reason or f"scored {score.value:g}, and needs {threshold:g}"
    return _result(check, "fail", score, jsondata.as_text(reason))


def unscored(check: Check, reason: str) -> ScoreResult:
    return _result(check, "error", None, reason)


def _result(check: Check, status: Status, score: Score | None, reason: str) -> ScoreResult:
    details = None if score is None or score.details is None else jsondata.plain(score.details)
    return ScoreResult(
        check.name,
        status,
        None if score is None else score.value,
        check.scorer.threshold,
        reason,
        None if score is None or score.label is None else jsondata.as_text(score.label),
        check.scorer.kind,
        check.critical,
        check.turn,
        details if details is None or isinstance(details, dict) else {"value": details},
    )


def _unfinished(stop: StopReason, case: Case) -> ScoreResult:
    reason = _UNFINISHED[stop]
    return ScoreResult("finished", "fail", 0.0, 1.0, reason, stop, "finish", case.critical)


def _known_cost(transcript: Transcript) -> float:
    if transcript.cost_usd is not None:
        return transcript.cost_usd
    return sum(turn.spend.cost_usd or 0.0 for turn in transcript.turns)


def never_ran(plan: Plan, job: Job, error: TrialError) -> Outcome:
    """The outcome of a planned trial that has no transcript: missing evidence for every check."""
    return Outcome(
        case=job.planned.case.name,
        variant=job.variant,
        repeat=job.repeat,
        status="error",
        evidence=job.planned.agents[job.variant].evidence(job.planned.case, plan.mode),
        scores=tuple(unscored(check, NOT_SCORED) for check in job.planned.checks),
        error=error,
        split=job.planned.case.split,
        extra=job.extra,
        ran=False,
        completed=False,
    )
