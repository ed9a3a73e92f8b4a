"""A calibration file becomes a `Suite` over its examples, or one error with every problem.

Its version key is not a suite's, so neither kind of file can be run as the other.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from trialrun.agents.transcripts import LoggedAgent
from trialrun.calibration.examples import EXAMPLE, Example, read_examples
from trialrun.core.agent import Session
from trialrun.core.case import Case, scope_of
from trialrun.core.errors import ConfigError, Problem
from trialrun.core.model import Model
from trialrun.core.values import jsondata
from trialrun.gates.composite import informational
from trialrun.inputs.located import LocatedMap
from trialrun.inputs.shapes import Either, ListOf, MapOf, Number, Place, Reading, Record
from trialrun.inputs.text import read_text
from trialrun.inputs.yamlfile import parse_yaml
from trialrun.scorers import grounded, llm_judge
from trialrun.suite.facade import Origin, Suite
from trialrun.suite.file.expect_shape import SHARE, TEXT, TEXTS
from trialrun.suite.file.schema import DEFAULTS, ENCODING, MODEL, PROVIDER, VERSION_KEYS
from trialrun.suite.file.source import Source, attempt, options
from trialrun.suite.file.variants import models_of

_GATES = Record(
    {
        "agreementMin": (SHARE, "The lowest share of examples judged as labelled."),
        "kappaMin": (Number(-1, 1), "The lowest Cohen's kappa."),
        "falsePassMax": (SHARE, "The highest share of those labelled fail that the judge passes."),
        "falseFailMax": (SHARE, "The highest share of those labelled pass that the judge fails."),
    }
)
# A repeat is no new example, and would make the intervals too narrow.
_DEFAULTS = Record({key: field for key, field in DEFAULTS.fields.items() if key != "repeat"})
_GROUNDED = Record(
    {
        "minScore": (SHARE, "The lowest share of claims that are supported; 1 unless set."),
        "context": (TEXTS, "Sources beside the tools' results. Each is a template."),
    }
)
_CALIBRATION = Record(
    {
        "calibration": (Number(1, 1, whole=True), "The format's version."),
        "providers": (MapOf(PROVIDER), "Where models are served, by name."),
        "models": (ListOf(MODEL), "The judge is defaults.judgeModel, or else the first."),
        "defaults": (_DEFAULTS, "How the judge is called."),
        "criteria": (TEXT, "What the judge looks for. A template."),
        "rubric": (TEXT, "How to score it. A template."),
        "minScore": (SHARE, "The lowest score that passes; 0.7 unless set."),
        "votes": (Number(1, whole=True), "How often the judge is asked."),
        "grounded": (_GROUNDED, "Measures the grounded check, in place of criteria."),
        "examples": (Either(TEXT, ListOf(EXAMPLE)), "Labelled examples, or a file of them."),
        "encoding": ENCODING,
        "gates": (_GATES, "The bars that the judge must meet."),
    }
)
_REQUIRED = ("models", "examples")
_OF_CRITERIA = ("criteria", "rubric", "minScore", "votes")


@dataclass(frozen=True, slots=True)
class Calibration:
    """`labels` is by case name, and `bars` by key under `gates`."""

    suite: Suite
    labels: Mapping[str, str]
    bars: Mapping[str, float]


class _Examples(LoggedAgent):
    def __init__(self, examples: Sequence[Example], file: str) -> None:
        rows = ({"case": one.case.name, "messages": one.messages} for one in examples)
        self._load(b"\n".join(map(jsondata.encode_exact, rows)).decode(), file)
        self._tools_visible = {one.case.name: one.tools_visible for one in examples}

    async def play(self, session: Session) -> None:
        await super().play(session)
        session.recorder.tools_visible = self._tools_visible[session.trial.case.name]


def load_calibration(file: str) -> Calibration:
    source = Source(env=os.environ, on_disk=True, folder=os.path.dirname(file), files={file: None})
    written = parse_yaml(read_text(file, source.note), file, source.problems)
    if not isinstance(written, LocatedMap) or "calibration" not in written:
        is_suite = isinstance(written, dict) and any(key in written for key in VERSION_KEYS)
        kind = "a suite, for `trialrun test`" if is_suite else "not a calibration file"
        message = f"this is {kind}. A calibration file starts with 'calibration: 1'."
        raise ConfigError(Problem(message, file, 1))
    at = Place(Reading(_CALIBRATION, file, source.problems), "", written.line)
    fields = _CALIBRATION.read(written, at)
    for key in _REQUIRED:
        if key not in written:
            at.refuse(f"has no '{key}'. Add it.")
    given, encoding = fields.get("examples", ()), fields.get("encoding")
    if encoding and not isinstance(given, str):
        at.key("encoding", fields).refuse("goes only with a file of examples. Remove it.")
    examples = read_examples(given, encoding, source, at.key("examples", fields))
    models = models_of(fields, written, source, at)
    cases, scorers = [example.case for example in examples], []
    if "grounded" in written:
        for key in (key for key in _OF_CRITERIA if key in written):
            at.key(key, written).refuse("does not go with grounded. Remove one of them.")
        if "grounded" in fields:
            cases = _with_grounded(cases, fields["grounded"], at.key("grounded", fields))
    elif "criteria" in written:
        settings = options(fields, rubric="rubric", votes="votes", threshold="minScore")
        place, criteria = at.key("minScore", fields), fields.get("criteria", "?")
        if scorer := attempt(place, llm_judge, criteria, name="judge", **settings):
            scorers.append(scorer)
    else:
        at.refuse("has no 'criteria'. Add it, or 'grounded'.")
    source.raise_problems()
    defaults = fields.get("defaults", {})
    judge = models[defaults.get("judgeModel") or next(iter(models))]
    assert isinstance(judge, Model)
    suite = Suite(
        os.path.basename(file),
        agent=_Examples(examples, file),
        cases=cases,
        scorers=scorers,
        gate=informational(),
        judge=judge,
        mode="live",
        concurrency=defaults.get("concurrency", source.defaults.concurrency),
        timeout=defaults.get("trialTimeoutMs", source.defaults.trial_timeout_ms) / 1000,
        origin=Origin(file, os.path.abspath(source.folder), list(source.files), source.warnings),
    )
    source.problems += [one._replace(file=one.file or file) for one in suite.problems()]
    source.raise_problems()
    labels = {example.case.name: example.label for example in examples}
    return Calibration(suite, labels, dict(fields.get("gates", {})))


def _with_grounded(cases: Sequence[Case], fields: LocatedMap, at: Place) -> list[Case]:
    """Each example has sources of its own, and so its own check."""
    settings = options(fields, min_score="minScore")
    if attempt(at, grounded, **settings) is None:
        return []
    checked, templates = [], fields.get("context", ())
    for case in cases:
        scope = scope_of(case, {})
        problems = [problem for text in templates for problem in scope.problems(text)]
        context = [] if problems else [scope.render(text) for text in templates]
        if not all(map(str.strip, context)):
            problems.append("it is blank. Give the example its source.")
        for problem in problems:
            message = f"grounded.context, for '{case.name}': {problem}"
            at.reading.problems.append(Problem(message, case.file, case.line))
        if not problems:
            checked.append(replace(case, scorers=[grounded(context=context, **settings)]))
    return checked
