"""What a suite's trials learn from one another, since an agent keeps its clients between them."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from trialrun.replay.cassettes.cassette import Entry


@dataclass(slots=True)
class SharedState:
    # The handshakes and log-ins that were recorded, by channel and then by request.
    setup: defaultdict[str, dict[bytes, Entry]] = field(default_factory=lambda: defaultdict(dict))
    # For each tool that an MCP server has listed, the schema of its result.
    mcp_schemas: dict[str, Any] = field(default_factory=dict)
    # Where requests to a model have gone.
    model_origins: set[str] = field(default_factory=set)
