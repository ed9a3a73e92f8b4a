import pytest

from trialrun import Case, MissingEvidence, Score, Transcript


@pytest.fixture
def judged():
    """`judged(scorer, transcript or text)` gives "pass", "fail: why" or "error: why"."""

    def judge(scorer, transcript, expected=None):
        if isinstance(transcript, str):
            transcript = Transcript(transcript)
        try:
            score = Score.of(scorer(transcript, Case("q", expected=expected)))
        except MissingEvidence as error:
            return f"error: {error}"
        return "pass" if score.value >= scorer.threshold else f"fail: {score.reason}"

    return judge


@pytest.fixture
def status(judged):
    return lambda *args, **options: judged(*args, **options).partition(":")[0]
