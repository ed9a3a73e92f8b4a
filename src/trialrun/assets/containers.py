"""An asset's text and digest come from one read of its file, so they describe the same bytes."""

import hashlib
import io
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trialrun.core.domain import Domain
from trialrun.core.errors import ConfigError, Problem
from trialrun.core.values import jsondata
from trialrun.core.values.text import shorten
from trialrun.inputs.domains import parse_domain
from trialrun.inputs.text import as_warning, decode_text, read_bytes

DOMAIN_SUFFIXES = (".json", ".kdna")
_TEXT_SUFFIXES = (".md", ".markdown", ".txt")
_WHOLE_DIGESTS = {"kdna.json": "manifest_digest", "payload.kdnab": "payload_digest"}


@dataclass(frozen=True)
class LoadedAsset:
    """`text` is the context to put in a prompt, and `digest` is `sha256:` and the file's hash."""

    id: str
    path: str
    text: str
    digest: str


def read_asset(path: str | os.PathLike[str]) -> LoadedAsset:
    """Read a text file, a JSON domain or a `.kdna` container. Raises `ConfigError`.

    The id of a text file is its name without the suffix.
    """
    file, suffix = os.fspath(path), Path(path).suffix.lower()
    data = read_bytes(file)
    if suffix in DOMAIN_SUFFIXES:
        domain, text = _open_domain(data, file)
        id = domain.id
    elif suffix in _TEXT_SUFFIXES:
        id, text = Path(file).stem, decode_text(data, file, as_warning)
    else:
        kinds = ", ".join(_TEXT_SUFFIXES + DOMAIN_SUFFIXES)
        raise ConfigError(Problem(f"this is not an asset's file. Use one of: {kinds}.", file))
    if not text.strip():
        raise ConfigError(Problem("this asset is empty. Give it some text.", file))
    return LoadedAsset(id, file, text, _digest(data))


def read_domain(path: str | os.PathLike[str]) -> Domain:
    """The domain in a JSON file or a container. A container has no rules."""
    return _open_domain(read_bytes(path), os.fspath(path))[0]


def _open_domain(data: bytes, file: str) -> tuple[Domain, str]:
    # Older `.kdna` files are plain JSON, so the content decides.
    if not data.startswith(b"PK"):
        text = decode_text(data, file, as_warning)
        return parse_domain(text, file=file), text
    capsule = _load_capsule(data, file)
    context = {key: value for key, value in jsondata.plain(capsule["context"]).items() if value}
    domain = Domain(capsule["asset"]["asset_id"], (), context, file)
    return domain, json.dumps(context, ensure_ascii=False, sort_keys=True)


def _load_capsule(data: bytes, file: str) -> Any:
    try:
        from kdna import core  # type: ignore[import-untyped]
    except ImportError:
        remedy = "Run: pip install 'trialrun[kdna]'"
        raise ConfigError(Problem(f"a container needs the kdna extra. {remedy}", file)) from None
    try:
        plan = core.plan_load(data)
        faults = [] if plan["can_load_now"] else [issue["message"] for issue in plan["issues"]]
        if not (faults := faults or _unsound_entries(data)):
            return core.load(data, "compact")
    # Damaged bytes surface as the errors of whichever parser met them: ZIP, zlib, CBOR or JSON.
    except Exception as error:
        faults = [str(error) or type(error).__name__]
    causes = "; ".join(shorten(fault.rstrip("."), 160) for fault in faults[:3])
    remedy = "Get an intact copy that needs no licence, or pack it again."
    raise ConfigError(Problem(f"this container is refused: {causes}. {remedy}", file))


def _unsound_entries(data: bytes) -> list[str]:
    """What aikdna lets by: a wrong CRC, and a wrong digest outside `covered_entries`."""
    import zipfile

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if damaged := archive.testzip():
            return [f"{damaged} does not match its CRC"]
        if "checksums.json" not in archive.namelist():
            return []
        checksums = json.loads(archive.read("checksums.json"))
        return [
            f"{entry} does not match its digest in checksums.json"
            for entry, key in _WHOLE_DIGESTS.items()
            if key in checksums and not _digest(archive.read(entry)).endswith(checksums[key][-64:])
        ]


def _digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"
