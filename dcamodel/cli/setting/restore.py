"""`dcamodel restore`."""

from dcamodel.cli import host_options
from dcamodel.cli.host_options import REAL_ROOT, Root, Yes
from dcamodel.cli.output import JsonFlag, print_error
from dcamodel.host.change import changes


def restore(*, yes: Yes = False, root: Root = REAL_ROOT, json: JsonFlag = False) -> None:
    """Undo what apply and run changed. A dry run that prints each write, unless given --yes.

    It returns to the values before the first change, even after a crash, and touches nothing else.

    Example: dcamodel restore --yes
    """
    made = changes.restore(yes=yes, root=host_options.open_host(root), on_signal=print_error)
    host_options.print_changes(made, json, "the host is restored")
