"""The cassette: one case's recordings, as JSON that a person can read in a diff.

Fields may be added. None is ever renamed or removed, since users commit these files.
"""

import base64
import hashlib
import json
import re
import zlib
from typing import Any

import msgspec
from msgspec import Struct, structs

from trialrun.core.errors import ConfigError, Problem
from trialrun.core.gaps import Gap
from trialrun.core.transcript import Spend
from trialrun.core.values import jsondata
from trialrun.core.values.reply_limits import is_too_deep, over_limit
from trialrun.core.values.text import visible
from trialrun.inputs.own_formats import parse_own_format

FORMAT = 1
MAX_SEALED_BYTES = 256 * 2**20

# The deepest reply, and room for the cassette's own levels around it.
_MAX_DEPTH = jsondata.MAX_DEPTH + 50
_REMEDY = "Restore it from version control, or delete it and run with --record."
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com\d|lpt\d")
# A vendor stamps these on a reply, which is the same reply without them.
_STAMPS = frozenset({"id", "created", "created_at", "completed_at", "responseId"})


class StoredRequest(Struct, omit_defaults=True):
    """No host and no header: neither decides the answer, and both may hold credentials."""

    method: str
    route: str
    body: Any = None


class StoredResponse(Struct, omit_defaults=True):
    """The body is in one of `json`, `events` and `base64`."""

    status: int
    content_type: str = "application/json"
    json: Any = None
    events: list[str] | None = None
    base64: str | None = None


class Call(Struct, omit_defaults=True):
    request: StoredRequest
    response: StoredResponse
    latency_ms: float | None = None
    cost_usd: float | None = None


class Raised(Struct):
    module: str
    type: str
    message: str


class ToolRun(Struct, omit_defaults=True):
    """One run of a wrapped tool. `inner` holds the wrapped tools that it called."""

    name: str
    arguments: Any
    result: Any = None
    raised: Raised | None = None
    inner: "list[ToolRun]" = []
    # False for an inner call that a model asked for, and that was not seen to run.
    ran: bool = True
    # What could not be read of the tool's own calls to a model.
    gaps: list[Gap] = []


class Recording(Struct, omit_defaults=True):
    """One trial. The judges' calls stand apart, so that either part can be made anew alone."""

    variant: str
    repeat: int
    turns: list[Spend] = []
    calls: list[Call] = []
    tools: list[ToolRun] = []
    judge_calls: list[Call] = []

    @property
    def has_agent(self) -> bool:
        return bool(self.calls or self.tools)

    def digest(self) -> str:
        """Names the agent's sample: equal digests replay alike."""
        return _digest([_essence(self.calls), self.tools])

    def is_like(self, other: "Recording") -> bool:
        """Whether only timings and the vendor's stamps differ."""
        same_judges = _essence(self.judge_calls) == _essence(other.judge_calls)
        return same_judges and self.digest() == other.digest()


class Cassette(Struct, omit_defaults=True):
    format: int
    case: str
    trials: list[Recording]
    # A sealed case's trials, packed so that a diff shows nothing of them. It is not encryption.
    sealed: str | None = None


def _essence(calls: list[Call]) -> list[str]:
    def unstamped(response: StoredResponse) -> StoredResponse:
        if not isinstance(response.json, dict):
            return response
        body = {key: value for key, value in response.json.items() if key not in _STAMPS}
        return structs.replace(response, json=body)

    # Sorted, since calls made side by side come in any order.
    return sorted(_digest([call.request, unstamped(call.response)]) for call in calls)


def _digest(value: Any) -> str:
    return hashlib.sha256(jsondata.encode_exact(value)).hexdigest()[:16]


def file_name(case: str) -> str:
    """Safe on every system, also where names differ only in case."""
    slug = re.sub(r"[^a-z0-9_]+", "-", case.lower()).strip("-")[:60]
    if slug and slug == case and not _RESERVED_ON_WINDOWS.fullmatch(slug):
        return f"{slug}.json"
    # No plain name has a dot, so the two kinds never collide.
    return f"{slug or 'case'}_.{_digest(case)[:10]}.json"


def render(cassette: Cassette, *, sealed: bool) -> str:
    """Keys keep their order, since an agent may turn a result into text."""
    cassette.trials.sort(key=lambda recording: (recording.variant, recording.repeat))
    if sealed:
        packed = base64.b64encode(zlib.compress(jsondata.encode_exact(cassette.trials))).decode()
        cassette = Cassette(cassette.format, cassette.case, [], packed)
    value = json.loads(jsondata.encode_exact(cassette))
    # In JSON text, the visible form of a lone surrogate is also its exact escape.
    return visible(json.dumps(value, indent=2, ensure_ascii=False)) + "\n"


def parse(text: str, file: str) -> Cassette:
    try:
        cassette = parse_own_format(text, file, Cassette, FORMAT, "cassette", _REMEDY)
        if cassette.sealed is not None:
            cassette.trials = _unsealed(cassette.sealed, file)
    except ConfigError:
        raise
    except (ValueError, RecursionError, zlib.error, msgspec.MsgspecError):
        raise ConfigError(Problem(f"this cassette is damaged. {_REMEDY}", file)) from None
    may_be_deep = cassette.sealed is not None or text.count("[") + text.count("{") > _MAX_DEPTH
    if may_be_deep and _is_too_deep(cassette.trials):
        raise ConfigError(Problem(f"this cassette is nested too deeply. {_REMEDY}", file))
    if cause := _fault_in(cassette.trials):
        raise ConfigError(Problem(f"this cassette {cause}. {_REMEDY}", file))
    return cassette


def _unsealed(packed: str, file: str) -> list[Recording]:
    unpacker = zlib.decompressobj()
    data = unpacker.decompress(base64.b64decode(packed), MAX_SEALED_BYTES + 1)
    if len(data) > MAX_SEALED_BYTES:
        fault = over_limit("unpacked, this cassette", MAX_SEALED_BYTES)
        raise ConfigError(Problem(f"{fault}. {_REMEDY}", file))
    if not unpacker.eof:
        raise ValueError("it is cut short")
    return jsondata.decode_exact(data, list[Recording])


def _is_too_deep(trials: list[Recording]) -> bool:
    try:
        return is_too_deep(msgspec.to_builtins(trials), _MAX_DEPTH)
    except RecursionError:
        return True


def _fault_in(trials: list[Recording]) -> str | None:
    """What has the right shape, and still could not be replayed."""
    if len({(trial.variant, trial.repeat) for trial in trials}) < len(trials):
        return "holds one trial twice"
    for response in (call.response for t in trials for call in (*t.calls, *t.judge_calls)):
        if not 100 <= response.status <= 999 or not response.content_type.isprintable():
            return "holds a response that is not valid HTTP"
        try:
            base64.b64decode(response.base64 or "")
        except ValueError:
            return "holds a response that is not valid base64"
    return None
