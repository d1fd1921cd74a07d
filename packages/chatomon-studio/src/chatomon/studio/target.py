"""Finds the atom that a command is to work on, and reloads it after an edit."""

from pathlib import Path
from typing import Any

from chatomon.atom import Atom
from chatomon.policy import Policy
from chatomon.policy.errors import nearest
from chatomon.policy.policy import on_read
from chatomon.studio import models
from chatomon.studio.user_code import TargetError, UserCode, Version, any_changed, file_version
from chatomon.vault import MemoryVault

__all__ = ["Target", "TargetError", "load_atom", "load_keywords", "require_tenant"]

POLICY_SUFFIXES = (".yaml", ".yml", ".json")
_FOR_THE_POLICY = ("orbitals", "vault", "objects")
_KEYWORDS = "a dict of keywords for Atom.from_policy"


def load_atom(target: str, **options: Any) -> Atom[Any]:
    return Target(target, **options).load()


def load_keywords(app: str) -> dict[str, Any]:
    """The keywords of `Atom.from_policy` that `--app` names."""
    return dict(UserCode(app, Path.cwd().resolve(), dict, _KEYWORDS).load())


def require_tenant(atom: Atom[Any], tenant: str | None) -> None:
    """On the command line, an unlisted tenant is more likely a slip than a wish for the base."""
    if tenant is not None and tenant not in atom.tenants:
        advice = nearest(tenant, atom.tenants) or "It has no tenants."
        raise TargetError(f"{atom.name} lists no tenant {tenant!r}. {advice}")


class Target:
    """A policy file, or else `module:attr` or `file.py:attr` for an atom in the user's code.

    Args:
        app: For a policy file: names a dict of keywords for `Atom.from_policy`.
        model: For a policy file: a model at an OpenAI-compatible endpoint, which is `base_url`.
            Without it, and without a connector in `app`, a stand-in plays the model.
        runs: Whether turns will run, so that a judge cannot do without a model.
    """

    def __init__(
        self,
        spec: str,
        folder: Path | None = None,
        *,
        app: str | None = None,
        model: str | None = None,
        base_url: str | None = None,
        runs: bool = True,
    ) -> None:
        self.spec, self.app, self._runs = spec, app, runs
        self.model, self.base_url = model, base_url
        self.folder = (folder or Path.cwd()).resolve()
        self.policy_file: Path | None = None
        """Set if the target itself is a policy file."""
        self.code: UserCode[Any] | None = None
        """The code that holds the atom or, for a policy file, the keywords."""
        if spec.lower().endswith(POLICY_SUFFIXES):
            self.policy_file = Path(spec) if folder is None else self.folder / spec
            self.code = None if app is None else UserCode(app, self.folder, dict, _KEYWORDS)
        elif app or model or base_url:
            raise TargetError(
                f"--app, --model and --base-url are for a policy file, but {spec} is none."
            )
        else:
            self.code = UserCode(spec, self.folder, Atom, "an Atom as it is before build()")
        self._connector = models.named(model, base_url)
        self._policy: Policy | None = None
        self._keywords: dict[str, Any] | None = None
        self._spare_vault = MemoryVault()
        self._policy_files: dict[Path, Version] = {}

    @property
    def root(self) -> Path:
        """The folder from which the user's code is imported."""
        return self.code.root if self.code else self.folder

    @property
    def module(self) -> str:
        return self.code.module if self.code else ""

    @property
    def attribute(self) -> str:
        return self.code.attribute if self.code else ""

    @property
    def is_function(self) -> bool:
        return bool(self.code and self.code.is_function)

    def load(self) -> Atom[Any]:
        """The atom, as the user's files have it now."""
        files = self._policy_files = {path: file_version(path) for path in self._policy_files}
        watching = on_read.set(lambda path: files.setdefault(path, file_version(path)))
        try:
            if self.policy_file:
                return self._from_policy(self.policy_file)
            assert self.code
            atom: Atom[Any] = self.code.load()
            return atom
        finally:
            on_read.reset(watching)

    def changed(self) -> bool:
        """Whether a policy file or a file of code differs from when it was last loaded."""
        return any_changed(self._policy_files) or bool(self.code and self.code.changed())

    def _from_policy(self, file: Path) -> Atom[Any]:
        """While the code is unchanged it is not imported again, so its vault keeps its values."""
        if self._keywords is None or (self.code and self.code.changed()):
            self._policy = self._keywords = None
            self._keywords = self.code.load() if self.code else {}
        keywords = dict(self._keywords)
        parts = {name: keywords.pop(name) for name in _FOR_THE_POLICY if name in keywords}
        if self._policy:
            self._policy = self._policy.reread()
        else:
            self._policy = Policy.read(file, **parts, spare_vault=self._spare_vault)
        own = keywords.pop("connector", None)
        atom: Atom[Any] = Atom.from_policy(
            self._policy, connector=self._connector or own or models.StandIn(), **keywords
        )
        if self._runs:
            models.require_model_for_judges(atom)
        return atom
