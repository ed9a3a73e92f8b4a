"""URLs and headers from a user's settings. They hold secrets, so no message repeats a value."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import SplitResult, parse_qsl, quote, urlsplit

from trialrun.core.values.secrets import is_secret_name
from trialrun.core.values.templates import Scope, TemplateError, names_in

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_NOT_IN_HEADER = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")


class SettingError(ValueError):
    """No request can be built from these settings. The message ends with the remedy."""


def fill(template: str, scope: Scope) -> str:
    try:
        return scope.render(template)
    except TemplateError as error:
        raise SettingError(str(error)) from None


def fill_headers(templates: Mapping[str, str], scope: Scope) -> dict[str, str]:
    """The headers to send. Names are in lower case, so that one replaces a default of ours."""
    headers = {}
    for name, template in templates.items():
        if not _HEADER_NAME.fullmatch(name):
            raise SettingError("a header's name has a space or a symbol in it. Correct the name.")
        if not template.startswith("env:"):
            value = fill(template, scope)
        elif not (value := scope.env.get(variable := template[4:].strip(), "")):
            raise SettingError(f"the header {name} needs the variable {variable}. Set it.")
        if _NOT_IN_HEADER.search(value):
            raise SettingError(
                f"the value of the header {name} has a line break or another control character. "
                "Remove it."
            )
        headers[name.lower()] = value
    return headers


@lru_cache(maxsize=64)
def split_url(url: str, setting: str) -> SplitResult:
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    except ValueError:
        pass
    raise SettingError(f"{setting} is not an HTTP address. Write it as https://host/path.")


def secrets_in(headers: Mapping[str, str], others: Any, env: Mapping[str, str]) -> dict[str, str]:
    """By name, each variable that the headers or other templates read, and each written key."""
    names = {name[4:] for name in names_in([dict(headers), others]) if name.startswith("env.")}
    written = {}
    for header, template in headers.items():
        if template.startswith("env:"):
            names.add(template[4:].strip())
        elif is_secret_name(header) and "{{" not in template and template.strip():
            written[header] = template.split()[-1]
    return written | {name: env[name].strip() for name in sorted(names) if env.get(name)}


def secrets_in_url(template: str, env: Mapping[str, str]) -> dict[str, str]:
    """A password in the address, and the query's values whose names say that they are secret."""
    try:
        parts = urlsplit(Scope({}, env).render(template))
    except ValueError:
        return {}
    found = {name: value for name, value in parse_qsl(parts.query) if is_secret_name(name)}
    return found | ({"password": parts.password} if parts.password else {})


def percent_encode(text: str) -> str:
    return quote(text, safe="", errors="backslashreplace")
