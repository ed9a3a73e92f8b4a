import hashlib
import json
import sys
import zipfile

import cbor2
import pytest
from kdna import core

from trialrun import ConfigError
from trialrun.assets import load_domain, read_asset

MANIFEST = {
    "format_version": "0.1.0",
    "asset_id": "kdna:test:refunds",
    "asset_uid": "urn:uuid:00000000-0000-4000-8000-000000000001",
    "asset_type": "domain",
    "title": "Refunds",
    "version": "1.0.0",
    "judgment_version": "1.0.0",
    "created_at": "2025-01-01T00:00:00Z",
    "updated_at": "2025-01-01T00:00:00Z",
    "compatibility": {
        "min_loader_version": "0.1.0",
        "profile": "kdna.payload.judgment",
        "profile_version": "0.1.0",
    },
    "payload": {"path": "payload.kdnab", "encoding": "cbor", "encrypted": False},
}
PAYLOAD = {
    "profile": "kdna.payload.judgment",
    "profile_version": "0.1.0",
    "core": {"highest_question": "Is a refund due?", "axioms": ["Refund within 30 days."]},
}


def pack(folder, *, tamper=False, drop=(), **manifest):
    source, file = folder / "source", folder / "refunds.kdna"
    source.mkdir()
    (source / "mimetype").write_text(core.MIMETYPE)
    (source / "kdna.json").write_text(json.dumps(MANIFEST | manifest))
    (source / "payload.kdnab").write_bytes(cbor2.dumps(PAYLOAD))
    checksums = {k: v for k, v in core.build_checksums(source).items() if k not in drop}
    (source / "checksums.json").write_text(json.dumps(checksums))
    if tamper:
        (source / "payload.kdnab").write_bytes(cbor2.dumps(PAYLOAD).replace(b"30 d", b"90 d"))
    core.pack(str(source), str(file))
    return file


def test_a_container_gives_context_and_no_rules(tmp_path):
    file = pack(tmp_path)
    asset = read_asset(file)
    assert asset.id == "kdna:test:refunds"
    assert "Refund within 30 days." in asset.text
    assert asset.digest == f"sha256:{hashlib.sha256(file.read_bytes()).hexdigest()}"
    domain = load_domain("refunds", tmp_path)
    assert (domain.id, domain.rules) == (asset.id, ())


@pytest.mark.parametrize(
    "drop", [(), ("digest_profile", "digest_profile_version", "covered_entries")]
)
def test_a_tampered_container_is_refused(tmp_path, drop):
    with pytest.raises(ConfigError, match=r"refunds\.kdna: .*refused.*payload\.kdnab.*match"):
        read_asset(pack(tmp_path, tamper=True, drop=drop))


def test_a_damaged_container_is_refused(tmp_path):
    file = pack(tmp_path)
    data = file.read_bytes()
    with zipfile.ZipFile(file) as archive:
        starts = [entry.header_offset + 35 + len(entry.filename) for entry in archive.infolist()]
    flipped = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in [0, *starts]]
    for damaged in [*flipped, data[:2], data[:-30]]:
        file.write_bytes(damaged)
        with pytest.raises(ConfigError, match=r"refunds\.kdna"):
            read_asset(file)


def test_a_container_that_may_not_load_here_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="refused"):
        read_asset(pack(tmp_path, access="licensed"))


def test_a_missing_extra_gives_its_install_command(tmp_path, monkeypatch):
    file = pack(tmp_path)
    monkeypatch.setitem(sys.modules, "kdna", None)
    with pytest.raises(ConfigError, match=r"pip install 'trialrun\[kdna\]'"):
        read_asset(file)


def test_a_text_asset_is_hashed_as_its_bytes(tmp_path):
    file, data = tmp_path / "tone.md", "Be brief.".encode("utf-16")
    file.write_bytes(data)
    asset = read_asset(file)
    assert (asset.id, asset.text) == ("tone", "Be brief.")
    assert asset.digest.endswith(hashlib.sha256(data).hexdigest())
    file.write_text(" ")
    with pytest.raises(ConfigError, match="empty"):
        read_asset(file)
