"""A controller's hold on the host. It remembers what to restore, should the journal be lost."""

from collections.abc import Callable
from contextlib import suppress

from dcamodel.base.errors import InputError
from dcamodel.base.files import os_errors_named
from dcamodel.host.change import changes, drift, journal
from dcamodel.host.change.changes import Changes
from dcamodel.host.change.checks import Permissions
from dcamodel.host.change.settings import Group
from dcamodel.host.inspect.topology import read_attribute
from dcamodel.host.kernel import Host
from dcamodel.spec.plan import Plan


class Tenure:
    """For a caller that holds the journal's lock."""

    def __init__(self, host: Host, permissions: Permissions, warn: Callable[[str], None]) -> None:
        self._host, self._permissions, self._warn = host, permissions, warn
        self._originals = journal.read_originals(host)
        self._applied: drift.Applied | None = None
        self._verified: object = None  # the journal's text when it last agreed, and with what
        self.restored = False  # and read back

    def apply(self, plan: Plan) -> Changes:
        self._mend_journal()
        try:
            made = changes.apply_locked(self._host, plan, self._permissions)
        finally:  # a rollback that failed leaves more to restore
            with suppress(InputError):
                self._originals = journal.read_originals(self._host)
        self._applied = drift.read_applied(self._host)
        return made

    def inspect(self) -> list[str]:
        """The drift from the last plan. A cgroup's new threads are none: they are taken in."""
        try:
            self._mend_journal()
            for setting in self._applied.settings if self._applied else ():
                if isinstance(setting, Group) and setting.cgroup and setting.exists(self._host):
                    setting.gather_threads(self._host)
        except InputError as error:
            return [str(error)]
        return drift.drift_from(self._host, self._applied) if self._applied else []

    def restore(self) -> None:
        unsaid: list[str] = []  # until the host is safe, as output can fail or block
        with suppress(InputError):
            self._mend_journal(unsaid.append)
        unsaid += changes.restore_locked(self._host, self._originals).warnings
        self.restored = True
        for warning in unsaid:
            self._warn(warning)

    def _mend_journal(self, warn: Callable[[str], None] | None = None) -> None:
        path = journal.path_of(self._host)
        seen = read_attribute(path), self._originals
        with suppress(InputError):
            if seen == self._verified or journal.read_originals(self._host) == self._originals:
                self._verified = seen
                return
        with os_errors_named(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        journal.write_originals(self._host, self._originals)
        (warn or self._warn)(f"{path} was lost or damaged, and is written again from memory")
