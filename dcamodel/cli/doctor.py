"""`dcamodel doctor`."""

import dataclasses
import textwrap

from dcamodel.cli import host_options
from dcamodel.cli.host_options import REAL_ROOT, Root
from dcamodel.cli.output import EXIT_CHECK_FAILED, JsonFlag, print_json
from dcamodel.host.inspect.diagnosis import diagnose
from dcamodel.host.service import unit_text

_LINE_COLUMNS = 100


def doctor(*, unit: str | None = None, root: Root = REAL_ROOT, json: JsonFlag = False) -> int:
    """Report what this host supports, and how to fix each gap. It writes nothing.

    The exit status is 1 if there is a gap. Run it as root, or the registers cannot be read.

    Example: dcamodel doctor

    Parameters
    ----------
    unit
        Print a systemd unit for this installation instead: controller, or plan for a static plan
        at boot.
    """
    if unit is not None:
        print(unit_text(unit), end="")
        return 0
    findings = diagnose(host_options.open_host(root))
    passed = all(finding.ok for finding in findings)
    if json:
        print_json({"passed": passed, "checks": [dataclasses.asdict(each) for each in findings]})
    else:
        for finding in findings:
            label = f"{'ok' if finding.ok else 'GAP':<5}{finding.topic:<15}"
            lines = textwrap.wrap(
                finding.detail,
                _LINE_COLUMNS - len(label),
                break_long_words=False,
                break_on_hyphens=False,
            )
            print(label + f"\n{' ' * len(label)}".join(lines))
    return 0 if passed else EXIT_CHECK_FAILED
