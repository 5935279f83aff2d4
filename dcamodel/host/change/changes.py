"""Applying and restoring. CAT and DDIO writes are no transaction, so a journal makes them one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from dcamodel.base import signals
from dcamodel.base.document import Code, Document, Reported
from dcamodel.base.errors import InputError, located
from dcamodel.base.files import StrPath, os_errors_named
from dcamodel.base.masks import format_mask
from dcamodel.host import ddio, parts, resctrl
from dcamodel.host.change import records
from dcamodel.host.change.checks import CheckedPlan, Permissions, interruptions
from dcamodel.host.change.settings import DdioWays, Group, NoGroup, PortDdio, Rings, Setting, Write
from dcamodel.host.inspect.topology import read_attribute
from dcamodel.host.kernel import Host, host_at
from dcamodel.host.resctrl import GroupFolder
from dcamodel.spec.plan import Plan, PlanLike, plan_from


@dataclass(frozen=True)
class Changes(Reported):
    """The writes that were made, or in a dry run would be."""

    writes: list[Write]
    warnings: list[str] = field(default_factory=list)
    dry_run: bool = False
    verdict: str = ""  # what holds once they are made

    def to_dict(self) -> dict[str, Any]:
        writes = [{"path": str(write.path), "change": write.change} for write in self.writes]
        return {"dry_run": self.dry_run, "writes": writes, "warnings": self.warnings}

    def document(self) -> Document:
        lines = [f"{'would write' if self.dry_run else 'wrote'} {write}" for write in self.writes]
        unmade = "Dry run: nothing was changed. Add --yes to make these writes."
        yield Code([*lines, unmade if self.dry_run and self.writes else self.verdict])


def apply(
    plan: PlanLike,
    *,
    yes: bool = False,
    root: StrPath | Host = "/",
    sockets: Sequence[int] = (),
    allow_unverified: bool = False,
    unprotect: Sequence[str] = (),
    on_signal: Callable[[str], None] | None = None,
) -> Changes:
    """Set a plan on this host, or without `yes`, list the writes that it needs.

    `plan` is a result of `plan` or `recommend`, its JSON, or the path of that. A refusal or a
    failed write raises InputError and leaves the host as it was. So does a signal, which acts
    once `on_signal` has been told. This has never run on a Xeon.
    """
    wanted, warnings = plan_from(plan)
    permissions = Permissions(allow_unverified, unprotect, sockets)
    host = host_at(root)
    with located(f"cannot apply {plan}") if isinstance(plan, str | PathLike) else nullcontext():
        made = preview_plan(host, wanted, permissions)
        if yes and (made.writes or records.read_applied(host)):
            with records.locked(host), signals.deferred(on_signal, "the plan was set") as arrived:
                made = _apply_locked(host, wanted, permissions, arrived)
    done = "Every write read back. `dcamodel restore --yes` undoes them."
    verdict = done if made.writes else "Nothing to write: the host already has these settings."
    return Changes(made.writes, [*warnings, *made.warnings], dry_run=not yes, verdict=verdict)


def restore(
    *, yes: bool = False, root: StrPath | Host = "/", on_signal: Callable[[str], None] | None = None
) -> Changes:
    """Undo what `apply` and `run` changed, or without `yes`, list the writes that would.

    Each setting returns to its value before the first change. Signals wait for that.
    """
    host = host_at(root)
    originals = _undo_order(_originals(host))  # a bad journal is refused before a lock file is made
    if yes and _record_files(host):
        deferred = signals.deferred(on_signal, "the host was restored")
        with records.locked(host, if_possible=True), deferred:
            made = _restore_locked(host)
    else:
        with resctrl.locked(host, exclusive=False):
            writes = [write for original in originals for write in original.writes(host)]
        warnings = interruptions(host, originals) + _reboot_warning(host)
        made = Changes(writes, warnings + records.stray_groups(host, originals))
    done = "Every write read back. The host is as it was before the first change."
    verdict = done if made.writes else "Nothing to restore."
    return Changes(made.writes, made.warnings, dry_run=not yes, verdict=verdict)


def preview_plan(host: Host, plan: Plan, permissions: Permissions) -> Changes:
    """Check the whole plan and list its writes, creating not even a lock file."""
    with resctrl.locked(host, exclusive=False):
        checked = CheckedPlan(host, plan, permissions, _originals(host))
        applied = records.read_applied(host)
        writes = [w for each in checked.settings for w in records.writes_for(host, each, applied)]
    return Changes(writes, checked.warnings)


def _apply_locked(
    host: Host, plan: Plan, permissions: Permissions, arrived: Sequence[int] = ()
) -> Changes:
    """Set the whole plan, or roll back and raise InputError. The caller has the journal's lock."""
    with resctrl.locked(host, exclusive=True):
        earlier, applied = _originals(host), records.read_applied(host)
        checked = CheckedPlan(host, plan, permissions, earlier)
        needed = ((each, records.writes_for(host, each, applied)) for each in checked.settings)
        pending = [(each, writes) for each, writes in needed if writes]
        before = [setting.current(host) for setting, _ in pending]
        originals = _journalled(host, earlier, before)
        writes = [write for _, some in pending for write in some]
        try:
            for write in writes:
                write.carry_out()
                signals.require_none(arrived)
            records.record_applied(host, checked.plan, checked.settings)
            # What is back at its first value is no longer ours to restore. It leaves the journal
            # last, as a rollback would change it again.
            if (changed := [old for old in originals if old not in checked.settings]) != originals:
                records.write_originals(host, changed)
        except BaseException as error:
            with suppress(InputError, OSError):
                records.write_applied(host, applied)
            before = list(map(applied.with_members, before)) if applied else before
            outcome = _roll_back(host, before, earlier) or "every change was rolled back"
            if isinstance(error, InputError | OSError):
                raise InputError(f"{error}; {outcome}") from None
            raise
    return Changes(writes, checked.warnings)


def _restore_locked(host: Host, remembered: Sequence[Setting] | None = None) -> Changes:
    """For a caller that has the journal's lock, and may know what the journal should say.

    It returns only if every value reads back.
    """
    warnings = _reboot_warning(host) if remembered is None else []
    with resctrl.locked(host, exclusive=True):
        originals = _originals(host) if remembered is None else remembered
        writes, failures = _bring_back(host, originals)
        failures = failures or [
            f"{old.subject} changed again at once" for old in originals if old.writes(host)
        ]
    if failures:
        raise InputError(
            f"{'; '.join(failures)}; all else is restored, and the journal is kept, "
            "so run `dcamodel restore --yes` once this is fixed"
        )
    try:
        for path in _record_files(host):
            with os_errors_named(path):
                path.unlink()
    except InputError as error:
        warnings.append(f"{error}, so it stays; restore again once it can be removed")
    return Changes(writes, warnings + records.stray_groups(host, []))


@contextmanager
def borrowed(
    host: Host, found: Sequence[Setting], last_words: Callable[[str], None]
) -> Iterator[Sequence[int]]:
    """Let the block change these settings, and put them back however it ends.

    It gets the signals that have arrived, which act afterwards. An earlier plan stays in force.
    """
    with records.locked(host), signals.deferred(last_words, "the host is as it was") as arrived:
        earlier = _originals(host)
        _journalled(host, earlier, found)
        try:
            yield arrived
        finally:
            if _roll_back(host, found, earlier) and (failure := _roll_back(host, found, earlier)):
                raise InputError(failure)  # after a second try, as a driver can be busy


def _journalled(host: Host, earlier: list[Setting], before: Sequence[Setting]) -> list[Setting]:
    """Add to the journal the first value of each setting that is about to change."""
    known = {original.subject for original in earlier}
    originals = earlier + [setting for setting in before if setting.subject not in known]
    if originals != earlier:
        records.write_originals(host, originals)
    return originals


def _record_files(host: Host) -> list[Path]:
    paths = (host.root / name for name in (records.JOURNAL, records.APPLIED, records.HEARTBEAT))
    return [path for path in paths if path.exists()]


def _originals(host: Host) -> list[Setting]:
    """The journal's values, which must pass the allow-list too: it may be edited, or a copy."""
    originals = records.read_originals(host)
    with located(host.root / records.JOURNAL):
        for original in originals:
            if isinstance(original, Rings):
                continue
            ways = parts.require_xeon(host.topology).ways
            if isinstance(original, DdioWays) and original.mask.bit_length() > ways:
                raise InputError(
                    f"mask {format_mask(original.mask)} does not fit this host's {ways} ways"
                )
            if isinstance(original, PortDdio) and ddio.config_of(host, original.port).exists():
                ddio.require_known_port(host, original.port, allow_unverified=True)
    return originals


def _reboot_warning(host: Host) -> list[str]:
    if not records.predates_boot(host):
        return []
    return ["the journal is from before a reboot, which reset those settings; it is not replayed"]


def _undo_order(settings: Sequence[Setting]) -> list[Setting]:
    """Last first, except that removing groups leads, as it frees classes."""
    removals = [setting for setting in settings if isinstance(setting, NoGroup)]
    return [*removals, *(setting for setting in reversed(settings) if setting not in removals)]


def _bring_back(host: Host, settings: Sequence[Setting]) -> tuple[list[Write], list[str]]:
    """Set all that can be set: one stuck register must not strand the others."""
    done, failures = [], []
    for setting in _undo_order(settings):
        try:
            for write in setting.writes(host):
                write.carry_out()
                done.append(write)
        except (InputError, OSError) as error:
            failures.append(str(error))
    return done, failures


def _roll_back(host: Host, before: Sequence[Setting], earlier: Sequence[Setting]) -> str | None:
    """Returns what went wrong, if anything did."""
    _, failures = _bring_back(host, before)
    if failures:
        return f"rolling back failed ({'; '.join(failures)}), so run `dcamodel restore --yes`"
    records.write_originals(host, earlier)
    return None


class Tenure:
    """The hold of one who has the journal's lock. It remembers what to restore, should that go."""

    def __init__(self, host: Host, permissions: Permissions, warn: Callable[[str], None]) -> None:
        self._host, self._permissions, self._warn = host, permissions, warn
        self._originals = records.read_originals(host)
        self._applied: records.Applied | None = None
        self._verified: object = None  # the journal's text when it last agreed, and with what
        self.restored = False  # and read back

    def apply(self, plan: Plan) -> Changes:
        self._mend_journal()
        try:
            made = _apply_locked(self._host, plan, self._permissions)
        finally:  # a rollback that failed leaves more to restore
            with suppress(InputError):
                self._originals = records.read_originals(self._host)
        self._applied = records.read_applied(self._host)
        return made

    def inspect(self) -> list[str]:
        """The drift from the last plan. A cgroup's new threads are none: they are taken in."""
        try:
            self._mend_journal()
            for setting in self._applied.settings if self._applied else ():
                if isinstance(setting, Group) and GroupFolder(self._host, setting.name).exists():
                    setting.gather_threads(self._host)
        except InputError as error:
            return [str(error)]
        return records.drift_from(self._host, self._applied) if self._applied else []

    def restore(self) -> None:
        unsaid: list[str] = []  # until the host is safe, as output can fail or block
        with suppress(InputError):
            self._mend_journal(unsaid.append)
        unsaid += _restore_locked(self._host, self._originals).warnings
        self.restored = True
        for warning in unsaid:
            self._warn(warning)

    def _mend_journal(self, warn: Callable[[str], None] | None = None) -> None:
        path = self._host.root / records.JOURNAL
        seen = read_attribute(path), self._originals
        with suppress(InputError):
            if seen == self._verified or records.read_originals(self._host) == self._originals:
                self._verified = seen
                return
        with os_errors_named(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        records.write_originals(self._host, self._originals)
        (warn or self._warn)(f"{path} was lost or damaged, and is written again from memory")
