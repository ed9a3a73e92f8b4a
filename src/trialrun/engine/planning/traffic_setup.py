"""Sets this process up for a suite's own code: its dummy keys, its hooks, its import's traffic."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from trialrun.core.errors import ConfigError, MissingEvidence
from trialrun.core.values.commands import command_line
from trialrun.core.values.secrets import Secrets
from trialrun.engine.planning.plan import Plan
from trialrun.inputs.usercode.code import activate_folder
from trialrun.replay.cassettes.cassette import Recording
from trialrun.replay.cassettes.player import CassettePlayer, Channel
from trialrun.replay.channels import HTTP, MCP
from trialrun.replay.context import REPLAYING
from trialrun.replay.intercept import vendors
from trialrun.replay.intercept.router import TrafficRouter

if TYPE_CHECKING:
    from trialrun.replay.outside.connections import Playing
    from trialrun.replay.outside.outside_calls import OutsideCalls


@contextmanager
def entered(plan: Plan) -> Iterator[TrafficRouter]:
    """While the suite's own code is imported or runs."""
    if plan.suite.origin.path is not None:
        # Another suite may have modules of the same names.
        activate_folder(plan.suite.origin.folder)
    offline = plan.mode == "replay"
    router = TrafficRouter(offline=offline, one_at_a_time=plan.concurrency == 1, env=os.environ)
    with ExitStack() as stack:
        stack.callback(router.close)
        if plan.runs_user_code():
            from trialrun.replay.intercept.patching import intercepting

            stack.enter_context(vendors.variables_set(_variables(plan)))
            router.outside = _outside_trials(plan, router)
            stack.enter_context(intercepting(router))
        else:
            stack.enter_context(router.activated())
        yield router


def _variables(plan: Plan) -> dict[str, str]:
    env, offline = os.environ, plan.mode == "replay"
    variables = vendors.unproxied(env, models=offline)
    if offline:
        variables |= vendors.missing_keys(env)
        variables |= vendors.missing_aws_settings(env) if plan.needs_aws_dummies() else {}
    if offline or plan.replays_tools:
        names = [entry[4:] for entry in plan.suite.replay.http if entry.startswith("env:")]
        variables |= {name: vendors.address_in(name, env) for name in names if not env.get(name)}
        variables[REPLAYING] = "1"
    return variables


def _outside_trials(plan: Plan, router: TrafficRouter) -> "OutsideCalls":
    """An agent may list its tools or log in as it is imported. Every recording then holds that."""
    from trialrun.replay.outside.outside_calls import OutsideCalls

    rules = plan.suite.replay
    playing: Playing = "record" if plan.mode == "rerecord" else plan.mode
    playing = "tools" if plan.replays_tools else playing
    secrets, records = Secrets(os.environ, regexes=rules.redact), playing == "record"
    old = Recording("", 0) if records or not (rules.http or rules.mcp) else _any_recording(plan)

    def player(channel: Channel[Any]) -> CassettePlayer[Any]:
        advice = command_line("test", plan.suite.origin.path or ".", "--rerecord")
        return CassettePlayer(
            channel,
            [entry for entry in getattr(old, channel.field) if entry.setup],
            records=records,
            rules=rules,
            secrets=secrets,
            advise=lambda: f"To record it: {advice}",
        )

    def note_error(error: MissingEvidence) -> None:
        router.refused = router.refused or f"as the agent was imported, {error.message}"

    return OutsideCalls(
        rules=rules,
        playing=playing,
        players={} if playing == "live" else {channel: player(channel) for channel in (HTTP, MCP)},
        shared=plan.shared,
        secrets=secrets,
        note_error=note_error,
        may_start_programs=plan.may_run_tools,
        is_starting=True,
    )


def _any_recording(plan: Plan) -> Recording:
    if not plan.cassettes:
        return Recording("", 0)
    for planned in plan.cases:
        # A damaged one is reported when the folder is checked.
        with suppress(ConfigError):
            for recording in plan.cassettes.recordings(planned.case.name):
                if any(entry.setup for entry in recording.agent_entries()):
                    return recording
    return Recording("", 0)
