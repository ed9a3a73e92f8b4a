"""Python's cycle collector walks every case again and again, to free nothing. Keep it off them."""

import gc
import sys

_YOUNG_OBJECTS = 50_000
# Above what the trials in flight hold, and low enough that their garbage takes little room.
_YOUNG_OBJECTS_IN_RUN = 10_000


def collect_rarely() -> None:
    gc.set_threshold(_YOUNG_OBJECTS)


def skip_what_exists() -> None:
    """For modules and the plan, which live as long as the process."""
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS_IN_RUN)


def before_exit() -> None:
    """Python searches the whole heap as it ends. Only users' objects need that, to close files."""
    modules = sys.modules.get("trialrun.inputs.usercode.modules")
    if modules is not None and modules.has_imported_code():
        gc.unfreeze()
    else:
        gc.freeze()
