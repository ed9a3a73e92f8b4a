"""Whatever is under test. A plain function or a `Model` needs none of these."""

from trialrun.agents.command import CommandAgent
from trialrun.agents.http import HttpAgent
from trialrun.agents.model import ModelAgent as ModelAgent
from trialrun.agents.python import PythonAgent as PythonAgent
from trialrun.agents.transcripts import LoggedAgent
from trialrun.core.model import Endpoint

__all__ = ["CommandAgent", "Endpoint", "HttpAgent", "LoggedAgent"]
