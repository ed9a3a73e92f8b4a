"""What the caller and a worker's trial process say to each other: JSON, one message a line."""

from msgspec import Struct

from trialrun.core.report import Mode
from trialrun.engine.planning.definition import Options
from trialrun.engine.trial.executor import ExecutedTrial


class SuiteOrder(Struct, kw_only=True):
    """Enough to load one suite again, and to tell whether it came out the same."""

    path: str
    name: str
    is_assay: bool
    mode: Mode
    cassettes: str | None
    baseline: str | None
    # By the name of each case that is to run.
    hashes: dict[str, str]
    models: list[str]


class Order(Struct, kw_only=True):
    """The first message. Its paths are the caller's, and `digests` are of the suites' sources."""

    version: str
    options: Options
    folder: str
    import_path: list[str]
    digests: dict[str, str]
    suites: list[SuiteOrder]


class Call(Struct):
    """Every later message: one trial to run."""

    id: int
    suite: int
    case: str
    variant: str
    repeat: int
    extra: bool


class Reply(Struct, omit_defaults=True, kw_only=True):
    """The first has no `id`, and is empty unless the suites could not be loaded."""

    id: int | None = None
    problems: list[str] = []
    executed: ExecutedTrial | None = None
    # This trial is about to end the process.
    exits: bool = False
