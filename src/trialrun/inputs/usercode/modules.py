"""Each suite gets the modules of its own folder, and none of them hides an installed module.

Python has one table of modules, and many suites have an `agent.py`. So a folder's modules are put
aside while another folder is active, and come back as they were.
"""

import importlib
import os
import sys
import sysconfig
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType


class _SourceLoader(SourceFileLoader):
    """Skips bytecode, which misses an edit of the same length within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _Folders:
    """The folders that users' code is imported from. It is also the finder for their modules."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.active: Path | None = None
        self.has_imported = False
        # For each suite's folder: itself and the folders of the files it names, last used first.
        self.roots: dict[Path, list[Path]] = {}
        self.known: set[Path] = set()
        self.added_to_path: list[str] = []
        self.aside: dict[Path, dict[str, ModuleType]] = {}
        self.files: dict[Path, ModuleType] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Puts the active folders after installed modules, but before the rest of `sys.path`."""
        if path is not None or self.active is None:
            return None
        spec = PathFinder.find_spec(name, [str(root) for root in self.roots[self.active]])
        if spec is None or spec.origin is None or _is_installed(name):
            return None
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader = _SourceLoader(name, spec.origin)
        return spec

    def activate(self, folder: Path) -> None:
        if folder != self.active:
            leaving = {Path(entry) for entry in self.added_to_path}
            for name, root in _loaded_from(leaving).items():
                self._put_aside(name, root)
            sys.path[:] = [entry for entry in sys.path if entry not in self.added_to_path]
            self.added_to_path.clear()
            self.active = folder
        for root in self.roots.setdefault(folder, [folder])[::-1]:
            self.prefer(root)

    def prefer(self, root: Path) -> None:
        """Let this folder's modules win over those of the same name in other folders of ours."""
        assert self.active is not None
        self.roots[self.active] = list(dict.fromkeys([root, *self.roots[self.active]]))
        self.known.add(root)
        if self not in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        if str(root) not in sys.path:
            sys.path.append(str(root))
            self.added_to_path.append(str(root))
        importlib.invalidate_caches()
        for name, other in _loaded_from(self.known - {root}).items():
            if (root / f"{name}.py").is_file() or any((root / name).glob("*.py")):
                self._put_aside(name, other)
        waiting = self.aside.get(root, {})
        for name in [name for name in waiting if name.partition(".")[0] not in sys.modules]:
            sys.modules[name] = waiting.pop(name)

    def _put_aside(self, top: str, root: Path) -> None:
        for name in [name for name in sys.modules if name.partition(".")[0] == top]:
            self.aside.setdefault(root, {})[name] = sys.modules.pop(name)


_folders = _Folders()


def activate_folder(folder: str | os.PathLike[str]) -> None:
    """From now on, `import helpers` gives the `helpers.py` of the suite in this folder."""
    with _folders.lock:
        _folders.activate(Path(folder).resolve())


def has_imported_code() -> bool:
    return _folders.has_imported


def import_named(name: str, folder: str | os.PathLike[str]) -> ModuleType:
    """Import `pkg.mod` from the suite's folder, or from wherever it is installed."""
    with _folders.lock:
        activate_folder(folder)
        _folders.has_imported = True
        _folders.prefer(Path(folder).resolve())
        return importlib.import_module(name)


def import_file(path: str | os.PathLike[str], folder: str | os.PathLike[str]) -> ModuleType:
    """Import a file once, under each free name that the code around it could import it by."""
    file = Path(path).resolve()
    with _folders.lock:
        activate_folder(folder)
        _folders.has_imported = True
        if file not in _folders.files:
            here = {Path.cwd().resolve()}
            before = _loaded_from(here).keys()
            _folders.files[file] = _execute(file, _names_for(file, Path(folder).resolve()))
            # `python -m` lets the file import from the current folder, too.
            if _loaded_from(here).keys() - before:
                _folders.known |= here
        return _folders.files[file]


def _names_for(file: Path, folder: Path) -> list[str]:
    """Its dotted name, where it is in a package or below the suite's folder, and its bare name."""
    top = file.parent
    while (top / "__init__.py").is_file() and top.name.isidentifier():
        top = top.parent
    if top == file.parent and folder in file.parents:
        top = folder
    package = ".".join(file.parent.relative_to(top).parts)
    _folders.prefer(top)
    _folders.prefer(file.parent)
    names = []
    if package and all(map(str.isidentifier, package.split("."))):
        first = package.partition(".")[0]
        if not _is_installed(first) and not (top / f"{first}.py").exists():
            with suppress(ModuleNotFoundError):
                places = getattr(importlib.import_module(package), "__path__", ())
                if file.parent in (Path(place).resolve() for place in places):
                    names.append(package if file.stem == "__init__" else f"{package}.{file.stem}")
    if "." not in file.stem and not _is_installed(file.stem):
        names.append(file.stem)
    return names


def _execute(file: Path, names: list[str]) -> ModuleType:
    for name in names:
        loaded = getattr(sys.modules.get(name), "__file__", None)
        if loaded and Path(loaded).resolve() == file:
            return sys.modules[name]
    free = [name for name in names if name not in sys.modules]
    free = free or [f"_trialrun_{len(_folders.files)}_{file.stem.replace('.', '_')}"]
    spec = spec_from_file_location(free[0], file, loader=_SourceLoader(free[0], str(file)))
    assert spec is not None
    assert spec.loader is not None
    module = module_from_spec(spec)
    sys.modules.update(dict.fromkeys(free, module))
    try:
        spec.loader.exec_module(module)
    except BaseException:
        for name in free:
            sys.modules.pop(name, None)
        raise
    package, _, child = free[0].rpartition(".")
    if package:
        setattr(sys.modules[package], child, module)
    return module


def _is_installed(name: str) -> bool:
    if name in sys.stdlib_module_names:
        return True
    places = [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    spec = PathFinder.find_spec(name, [*places, sysconfig.get_path("purelib")])
    return spec is not None and spec.origin is not None


def _loaded_from(roots: set[Path]) -> dict[str, Path]:
    """The top-level modules that were imported from these folders."""
    by_text = {str(root): root for root in roots}
    found = {}
    for name, module in sys.modules.copy().items() if roots else ():
        if "." in name or name.startswith("__") or name == "trialrun":
            continue
        # Not `getattr`, which would wake a lazy module.
        attributes = getattr(module, "__dict__", {})
        places = attributes.get("__path__") or [attributes.get("__file__")]
        place = next(iter(places), None)
        if isinstance(place, str) and (root := by_text.get(os.path.dirname(place))):
            found[name] = root
    return found
