"""A reporter from an installed package. It gets the JSON report, which is the form that we keep."""

import io
from typing import TextIO

from trialrun.core.errors import ConfigError, describe_exception
from trialrun.core.plugins import load_plugin
from trialrun.core.report import Run
from trialrun.core.values import jsondata
from trialrun.core.values.text import visible
from trialrun.reports import json


def write(name: str, run: Run, out: TextIO) -> None:
    reporter = load_plugin("reporters", name)
    json.write(run, report := io.StringIO())
    try:
        out.write(visible(reporter(jsondata.parse(report.getvalue()))))
    except OSError:
        raise
    except (Exception, SystemExit) as error:
        raise ConfigError(f"the reporter '{name}' raised {describe_exception(error)}") from None
