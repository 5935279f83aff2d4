"""`apply` and `restore`, as Python and the commands call them."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from os import PathLike

from dcamodel.base.errors import located
from dcamodel.base.files import StrPath
from dcamodel.host.change import changes
from dcamodel.host.change.changes import Changes
from dcamodel.host.change.checks import Permissions
from dcamodel.host.change.kernel import Host, host_at
from dcamodel.spec.plan import PlanLike, plan_from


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
    permissions = Permissions.given(allow_unverified, unprotect, sockets)
    host = host_at(root)
    with located(f"cannot apply {plan}") if isinstance(plan, str | PathLike) else nullcontext():
        if yes:
            made = changes.apply_plan(host, wanted, permissions, on_signal)
        else:
            made = changes.preview_plan(host, wanted, permissions)
    return Changes(
        made.writes,
        [*warnings, *made.warnings],
        dry_run=not yes,
        verdict="Every write read back. `dcamodel restore --yes` undoes them."
        if made.writes
        else "Nothing to write: the host already has these settings.",
    )


def restore(*, yes: bool = False, root: StrPath | Host = "/") -> Changes:
    """Undo what `apply` and `run` changed, or without `yes`, list the writes that would."""
    made = (changes.restore_host if yes else changes.preview_restore)(host_at(root))
    return Changes(
        made.writes,
        made.warnings,
        dry_run=not yes,
        verdict="Every write read back. The host is as it was before the first change."
        if made.writes
        else "Nothing to restore.",
    )
