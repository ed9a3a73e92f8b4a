"""What a suite's outcomes warn of. They alone decide it, so a resumed or merged run agrees."""

from trialrun.core.report import Report
from trialrun.core.results import NO_NOTES

NO_REQUEST_SEEN = (
    "no request to a model was seen. If the agent has a base URL hard-coded, or uses an HTTP "
    "library that is not intercepted, it went around trialrun and may have reached the real "
    "provider. Let its SDK read the base URL variable, or give it trial.base_url(provider)."
)


def warnings_of(report: Report, cost_warning_usd: float | None) -> list[str]:
    noted = {(t.variant, t.notes) for t in report.outcomes if t.notes is not NO_NOTES}
    found = sorted({warning for _, notes in noted for warning in notes.warnings})
    for variant in report.suite.variants:
        seen = {notes.saw_requests for name, notes in noted if name == variant}
        if False in seen and True not in seen:
            found.append(f"for '{variant}', {NO_REQUEST_SEEN}")
    if tools := sorted({tool for _, notes in noted for tool in notes.ran_under_script}):
        found.append(
            "a script has no results for wrapped or MCP tools, so these really ran: "
            f"{', '.join(tools)}. Give the case 'tools' instead."
        )
    for variant, summary in report.by_variant.items():
        if cost_warning_usd is not None and (cost := summary.known_cost_usd) > cost_warning_usd:
            found.append(
                f"{variant} cost ${cost:.4g}, which is over costMaxUsd {cost_warning_usd:g}"
            )
    return found
