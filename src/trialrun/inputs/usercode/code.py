"""Code that a file names. Checking a reference never runs it; only `load` does."""

import os
import re
import symtable
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from importlib.util import find_spec
from typing import Any

from trialrun.core.code import NamedCode
from trialrun.core.errors import ConfigError, Problem, describe_exception
from trialrun.core.plugins import load_plugin, require_plugin
from trialrun.core.values.text import suggest
from trialrun.inputs.text import read_bytes
from trialrun.inputs.usercode.modules import activate_folder, import_file, import_named

__all__ = ["REFERENCE", "CodeReference", "activate_folder", "importing"]

_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
REFERENCE = re.compile(rf"(?:[^{{}}\0]+\.py|{_DOTTED}):{_DOTTED}|entry-point:[\w.-]+")
_ENTRY_POINT = "entry-point"


@contextmanager
def importing(what: str, file: str | None, line: int | None = None) -> Iterator[None]:
    """Whatever users' code raises as it is imported, `sys.exit(0)` too, is a `ConfigError`."""
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        message = f"importing {what} failed: {describe_exception(error)}"
        raise ConfigError(Problem(message, file, line)) from error


class CodeReference(NamedCode):
    """`file.py:fn`, relative to `folder`, or `pkg.mod:fn`. `file` and `line` say who named it."""

    def __init__(
        self,
        reference: str,
        folder: str | os.PathLike[str] = ".",
        file: str | None = None,
        line: int | None = None,
    ) -> None:
        self.name = reference
        self.file, self.line = file, line
        if not REFERENCE.fullmatch(reference):
            raise self._error(f"'{reference}' names no function. Write file.py:fn or pkg.mod:fn.")
        self.module, _, self.attribute = reference.rpartition(":")
        self.folder = os.path.abspath(folder)
        self._function: Callable[..., Any] | None = None

    def __repr__(self) -> str:
        return f"CodeReference({self.name!r})"

    def load(self) -> Callable[..., Any]:
        function: Callable[..., Any] = self.load_either(callable)
        return function

    def load_either(self, is_wanted: Callable[[object], bool]) -> Any:
        if self._function is None and self.module == _ENTRY_POINT:
            self._function = load_plugin("scorers", self.attribute)
        if self._function is None:
            self.check()
            with importing(self.module, self.file, self.line):
                if self.module.endswith(".py"):
                    module = import_file(os.path.join(self.folder, self.module), self.folder)
                else:
                    module = import_named(self.module, self.folder)
                found: Any = module
                for name in self.attribute.split("."):
                    found = getattr(found, name, None)
            if not (callable(found) or is_wanted(found)):
                raise self._error(
                    f"'{self.attribute}' in {self.module} is not a function once the module is "
                    "imported. Name something that can be called."
                )
            self._function = found
        return self._function

    def check(self) -> str | None:
        """Raise `ConfigError` unless the source binds the name. Returns its path, if it has one."""
        if self.module == _ENTRY_POINT:
            require_plugin("scorers", self.attribute)
            return None
        path = self._source_path()
        if path is None:
            return None
        try:
            source = read_bytes(path)
            with warnings.catch_warnings(action="ignore"):
                table = symtable.symtable(source, path, "exec")  # type: ignore[arg-type]
        except ConfigError as error:
            raise self._error(f"{self.module}: {error.problems[0].message}") from None
        except (SyntaxError, ValueError, RecursionError) as error:
            place = f"{self.module}:{getattr(error, 'lineno', None) or 1}"
            cause = getattr(error, "msg", error)
            raise self._error(f"{place} is not valid Python: {cause}. Correct it.") from None
        bound = [
            symbol.get_name()
            for symbol in table.get_symbols()
            if symbol.is_assigned() or symbol.is_imported() or symbol.is_declared_global()
        ]
        name = self.attribute.partition(".")[0]
        open_ended = "__getattr__" in bound or re.search(rb"import\s*\*|globals\(\)", source)
        if name not in bound and not open_ended:
            raise self._error(f"{self.module} has no top-level '{name}'. {suggest(name, bound)}")
        return path

    def _source_path(self) -> str | None:
        if self.module.endswith(".py"):
            return os.path.normpath(os.path.join(self.folder, self.module))
        stem = os.path.join(self.folder, *self.module.split("."))
        for path in (os.path.join(stem, "__init__.py"), f"{stem}.py"):
            if os.path.isfile(path):
                return path
        # Finding a submodule would import its package, so only the package is looked for.
        top = self.module.partition(".")[0]
        if os.path.isfile(os.path.join(self.folder, top, "__init__.py")) or not (
            top in sys.modules or PathFinder.find_spec(top, [self.folder]) or find_spec(top)
        ):
            raise self._error(
                f"there is no module '{self.module}'. Install it, or name a file: file.py:fn."
            )
        return None

    def _error(self, message: str) -> ConfigError:
        return ConfigError(Problem(message, self.file, self.line))
