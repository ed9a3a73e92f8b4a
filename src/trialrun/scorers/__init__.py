"""The built-in checks. A suite file's `expect` builds these same objects.

Each function takes `threshold` and `critical`, and all but the two tool-call checks take `name`.
`drift` takes `max_score`, and `rules` takes `min_score`, in place of `threshold`.
Settings that would check nothing raise `ConfigError`.
"""

from trialrun.scorers._budget import cost_under as cost_under
from trialrun.scorers._budget import first_token_under as first_token_under
from trialrun.scorers._budget import latency_under as latency_under
from trialrun.scorers._budget import tokens_under as tokens_under
from trialrun.scorers._custom import custom as custom
from trialrun.scorers._drift import drift as drift
from trialrun.scorers._grounded import grounded as grounded
from trialrun.scorers._json import json_equals as json_equals
from trialrun.scorers._json import json_match as json_match
from trialrun.scorers._json import json_schema as json_schema
from trialrun.scorers._json import valid_json as valid_json
from trialrun.scorers._judge import llm_judge as llm_judge
from trialrun.scorers._memory import memory_fresh as memory_fresh
from trialrun.scorers._memory import memory_isolated as memory_isolated
from trialrun.scorers._memory import memory_recalled as memory_recalled
from trialrun.scorers._number import number as number
from trialrun.scorers._pii import no_pii as no_pii
from trialrun.scorers._retrieval import retrieval as retrieval
from trialrun.scorers._rules import rules as rules
from trialrun.scorers._similar import similar as similar
from trialrun.scorers._state import state as state
from trialrun.scorers._text import contains as contains
from trialrun.scorers._text import contains_any as contains_any
from trialrun.scorers._text import exact_match as exact_match
from trialrun.scorers._text import keywords as keywords
from trialrun.scorers._text import max_length as max_length
from trialrun.scorers._text import not_contains as not_contains
from trialrun.scorers._text import regex as regex
from trialrun.scorers._text import stop_reason as stop_reason
from trialrun.scorers._tools import tool_called as tool_called
from trialrun.scorers._tools import tool_not_called as tool_not_called
from trialrun.scorers._trajectory import trajectory as trajectory
from trialrun.scorers._trajectory_match import trajectory_match as trajectory_match

__all__ = sorted(name for name in dir() if name[0].isalpha())
