"""Finds the value that `module:attr` or `file.py:attr` names, and reloads it after an edit."""

import importlib
import inspect
import sys
import traceback
from collections.abc import Mapping
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source, module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar

from chatomon.errors import ChatomonError
from chatomon.policy import PolicyError

T = TypeVar("T")
Version = tuple[int, int] | None

_NOT_THE_USERS = (Path(inspect.__file__).parent, *map(Path, sys.modules["chatomon"].__path__))


class TargetError(ChatomonError):
    """The target gave no atom. The error's message is one line."""


class UserCode(Generic[T]):
    """A value in the user's code, or a function that returns one.

    The user's code is whatever is imported from under the start folder or the module's own root.

    Args:
        kind: The value's class.
        wanted: What the value should be, in words, for errors.
    """

    def __init__(self, spec: str, folder: Path, kind: type[T], wanted: str) -> None:
        self.spec, self.folder, self._kind, self._wanted = spec, folder, kind, wanted
        source, _, self.attribute = spec.rpartition(":")
        if not source or not all(part.isidentifier() for part in self.attribute.split(".")):
            raise TargetError(
                f"{spec!r} is no target. Write module:attr or file.py:attr, or the name of a "
                "policy file that ends in .yaml."
            )
        self._file = (self.folder / source).resolve() if source.endswith(".py") else None
        self.root, self.module = _importable(self._file) if self._file else (self.folder, source)
        """The folder that goes on `sys.path`, and the module's name from there."""
        self.is_function = False
        self._versions: dict[Path, Version] = {}
        self._folders: dict[Path, Version] = {}
        """After an import has failed, the folders in which the missing module may yet appear."""

    def load(self) -> T:
        """Import the user's code, afresh if this has loaded it before, and return the value."""
        if self._file and not self._file.is_file():
            raise TargetError(f"There is no file {self.spec.rpartition(':')[0]}.")
        last_good, self._folders = self._unload_modules(), {}
        try:
            return self._value(self._import())
        except (Exception, SystemExit) as error:
            self._watch(*_files_of(error))
            sys.modules.update(last_good)
            if isinstance(error, TargetError | PolicyError):
                raise
            if isinstance(error, ImportError):
                self._watch_for(error.name or "")
            raise TargetError(self._explain(error)) from error
        finally:
            self._watch(*self._modules().values())

    def changed(self) -> bool:
        """Whether a file of the user's code differs from when it was last loaded."""
        return any_changed(self._versions) or any_changed(self._folders)

    def _import(self) -> ModuleType:
        for folder in (str(self.folder), str(self.root)):
            if folder not in sys.path:
                sys.path.insert(0, folder)
        importlib.invalidate_caches()
        if self._file is None or "." in self.module:
            return importlib.import_module(self.module)
        # By path, as the name may be another module's too, and that one must stay in its place.
        spec = spec_from_loader(self.module, SourceFileLoader(self.module, str(self._file)))
        assert spec and spec.loader
        module = module_from_spec(spec)
        sys.modules.setdefault(self.module, module)
        self._watch(self._file)
        spec.loader.exec_module(module)
        return module

    def _value(self, module: ModuleType) -> T:
        found: Any = module
        for part in self.attribute.split("."):
            if not hasattr(found, part):
                public = {name: each for name, each in vars(module).items() if name[0] != "_"}
                names = [name for name, each in public.items() if isinstance(each, self._kind)]
                hint = f" Its {self._kind.__name__.lower()}s: {', '.join(names)}." if names else ""
                raise TargetError(f"{self.module} has no {self.attribute!r}.{hint}")
            found = getattr(found, part)
        self.is_function = inspect.isroutine(found)
        if inspect.iscoroutinefunction(found):
            raise TargetError(f"{self.spec} is async. Name a value, or a plain function.")
        value = found() if self.is_function else found
        if not isinstance(value, self._kind):
            verb, kind = "returns" if self.is_function else "is", type(value).__name__
            article = "an" if kind[0].lower() in "aeiou" else "a"
            raise TargetError(f"{self.spec} {verb} {article} {kind}, not {self._wanted}.")
        return value

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, SyntaxError) and error.filename:
            places, said = [(error.filename, error.lineno)], error.msg
        else:
            frames = traceback.extract_tb(error.__traceback__)
            places, said = [(frame.filename, frame.lineno) for frame in frames], str(error)
        own = [f"{Path(file).name}, line {n}: " for file, n in places if self._is_own(Path(file))]
        cause = " ".join(f"{type(error).__name__}: {said}".split())
        return f"Cannot load {self.spec}: {own[-1] if own else ''}{cause}"

    def _unload_modules(self) -> dict[str, ModuleType]:
        for path in self._versions:
            if file_version(path) != self._versions[path]:  # Python's own test misses quick edits.
                Path(cache_from_source(str(path))).unlink(missing_ok=True)
        known = [name for name, path in self._modules().items() if path in self._versions]
        self._versions = {path: file_version(path) for path in self._versions}
        return {name: sys.modules.pop(name) for name in known}

    def _modules(self) -> dict[str, Path]:
        files = {
            name: vars(module).get("__file__")
            for name, module in list(sys.modules.items())
            if isinstance(module, ModuleType) and name.split(".")[0] not in ("chatomon", "__main__")
        }
        return {n: Path(file) for n, file in files.items() if file and self._is_own(Path(file))}

    def _is_own(self, path: Path) -> bool:
        if path.suffix != ".py" or {"site-packages", "dist-packages"} & set(path.parts):
            return False
        if any(path.is_relative_to(ours) for ours in _NOT_THE_USERS):
            return False
        return path.is_relative_to(self.root) or path.is_relative_to(self.folder)

    def _watch(self, *paths: Path) -> None:
        for path in filter(self._is_own, paths):
            self._versions.setdefault(path, file_version(path))

    def _watch_for(self, module: str) -> None:
        """A folder's time changes when a file is added to it."""
        parts = module.split(".")
        for top in {self.folder, self.root, *map(Path, sys.path)}:
            if self._is_own(top / "any.py"):
                for folder in (top.joinpath(*parts[:depth]) for depth in range(len(parts) + 1)):
                    self._folders[folder] = file_version(folder)


def _importable(file: Path) -> tuple[Path, str]:
    root, parts = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    return root, ".".join(parts)


def _files_of(error: BaseException) -> list[Path]:
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        files.append(error.filename)
    return [Path(file) for file in files]


def any_changed(versions: Mapping[Path, Version]) -> bool:
    return any(file_version(path) != version for path, version in list(versions.items()))


def file_version(path: Path) -> Version:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
