"""What installed packages offer through entry points. Looking is slow, so only when asked for."""

from collections.abc import Callable
from typing import Any, Literal

from trialrun.core.errors import ConfigError, describe_exception
from trialrun.core.values.text import suggest

Kind = Literal["scorers", "providers", "reporters", "frameworks"]


def plugin_names(kind: Kind) -> list[str]:
    from importlib.metadata import entry_points

    return sorted(entry_points(group=f"trialrun.{kind}").names)


def require_plugin(kind: Kind, name: str) -> None:
    if name not in (known := plugin_names(kind)):
        raise ConfigError(
            f"no installed package has '{name}' among its trialrun.{kind} entry points. "
            + (suggest(name, known) if known else "Install the one that does.")
        )


def load_plugin(kind: Kind, name: str) -> Callable[..., Any]:
    from importlib.metadata import entry_points

    require_plugin(kind, name)
    try:
        function: Callable[..., Any] = entry_points(group=f"trialrun.{kind}")[name].load()
    except (Exception, SystemExit) as error:
        raise ConfigError(f"loading '{name}' failed: {describe_exception(error)}") from error
    return function
