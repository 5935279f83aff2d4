"""`dcamodel tune`."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from dcamodel.base import signals
from dcamodel.base.document import Block, Bullets, Code, Note, Section
from dcamodel.base.errors import InputError, located
from dcamodel.base.files import os_errors_named, save_text
from dcamodel.base.page import as_page
from dcamodel.base.units import parse_seconds
from dcamodel.cli import host_options
from dcamodel.cli.asking.sweep import parse_vary
from dcamodel.cli.host_options import REAL_ROOT, AllowUnverified, Root, Yes
from dcamodel.cli.options import GoalFlags, Quantity, ReportFlag, ScenarioFlags
from dcamodel.cli.output import EXIT_NO_FIT, JsonFlag, print_result, warn
from dcamodel.host.change.changes import Changes
from dcamodel.runtime.trials import LiveTrials
from dcamodel.trials.command import run_trial
from dcamodel.trials.result import Tuning, digest, learned_text, table_text, words
from dcamodel.trials.tuning import DEFAULT_TRIALS, TrialSearch

_TABLE, _SCENARIO, _REPORT = "trials.csv", "tuned.toml", "report.html"


def tune(
    file: Path | None = None,
    /,
    *,
    trial: str | None = None,
    vary: tuple[str, ...] = (),
    trials: int = DEFAULT_TRIALS,
    timeout: Quantity = "600 s",
    out: Path = Path("tuning"),
    live: bool = False,
    seconds: float = 10.0,
    yes: Yes = False,
    root: Root = REAL_ROOT,
    allow_unverified: AllowUnverified = False,
    goals: GoalFlags | None = None,
    flags: ScenarioFlags | None = None,
    report: ReportFlag = None,
    json: JsonFlag = False,
) -> int:
    """Find the best setting by measuring a few, which the model chooses.

    The requirements are those of recommend. Exits 3 if no measured setting meets them.

    Example: dcamodel tune router.toml --trial ./measure.sh --vary rx_ring=256..4096:x2

    Parameters
    ----------
    file
        The scenario. Its observed figures stand for the present setting.
    trial
        A shell command. It gets a setting's keys as JSON on standard input, and prints a
        measurement such as {"drop_rate": 0.001}.
    vary
        KEY=VALUES, as for sweep. May be repeated. By default, the knobs of recommend.
    trials
        The most trials to run.
    timeout
        How long one trial may take.
    out
        The folder for the table of trials, the tuned scenario and the report.
    live
        Try a kernel driver's rings and the DDIO ways on this host, under its own traffic.
    seconds
        How long each live trial watches.
    """
    if live == bool(trial):
        raise InputError("give --trial COMMAND, or --live")
    if not live and (yes or allow_unverified or root != REAL_ROOT):
        raise InputError("--yes, --root and --allow-unverified need --live")
    with located("--timeout"):
        timeout_s = parse_seconds(timeout)
    scenario, choices = (flags or ScenarioFlags()).scenario(file), parse_vary(vary) or None
    wanted = vars(goals or GoalFlags())
    with signals.unwinding(), ExitStack() as stack:
        measure: Callable[[dict[str, Any]], object] = partial(run_trial, str(trial), timeout_s)
        if live:
            host = LiveTrials(
                scenario,
                root=host_options.open_host(root),
                seconds=seconds,
                workload=wanted["workload"],
                allow_unverified=allow_unverified,
                warn=lambda message: warn([message]),
            )
            if yes:
                stack.enter_context(host.begun())
            if not (choices or wanted["only"]):
                wanted = wanted | {"only": [k for k in host.knobs if k not in wanted["keep"]]}
        search = TrialSearch(scenario, choices, **wanted)
        if live:
            dry_run = _preview(search, host, asked=bool(choices))
            if not yes:
                print_result(dry_run, json)
                return 0
            # A live trial is compared with the present setting as it is now.
            search.measure_present, trials = True, trials + 1
            measure = lambda keys: host.trial(_live_keys(keys))  # noqa: E731
        where = str(file and file.resolve())
        checkpoint = out / f"{digest(where, live, search.identity)[:12]}.partial"
        result = _search(search, measure, trials, checkpoint)
    print_result(result, json)
    _leave(search, result, out, report or out / _REPORT)
    return 0 if result.feasible else EXIT_NO_FIT


def _live_keys(keys: dict[str, Any]) -> dict[str, Any]:
    """Without those that only follow a ring, as its queue does."""
    return {key: value for key, value in keys.items() if "queues." not in key}


def _preview(search: TrialSearch, host: LiveTrials, asked: bool) -> Changes:
    """Every write that a trial may make. A knob's value that the host would refuse is dropped."""
    previews = []
    for setting in list(search.others):
        try:
            previews.append(host.preview(_live_keys(setting.keys)))
        except InputError:
            if asked:
                raise
            search.others.remove(setting)
    writes = {(w.path, w.change): w for preview in previews for w in preview.writes}
    warnings = dict.fromkeys(warning for preview in previews for warning in preview.warnings)
    verdict = "There is nothing to try."
    return Changes(list(writes.values()), list(warnings), dry_run=True, verdict=verdict)


def _search(
    search: TrialSearch, measure: Callable[[dict[str, Any]], object], trials: int, checkpoint: Path
) -> Tuning:
    table = checkpoint.with_name(_TABLE)
    with os_errors_named(table.parent):
        table.parent.mkdir(parents=True, exist_ok=True)
        if checkpoint.exists():
            _say(f"Resuming from {checkpoint}. Delete it to start again.")
        elif table.exists():  # an earlier search's measurements took time, so they stay
            table.rename(table.with_stem(f"trials-{table.stat().st_mtime_ns // 10**6}"))

    def announced(keys: dict[str, Any]) -> object:
        _say(f"Trial {len(search.done) + 1} of at most {trials}: {words(keys)}")
        return measure(keys)

    def keep(so_far: Tuning) -> None:
        save_text(table, table_text(so_far))
        _say(f"  {so_far.figures_text(so_far.trials[-1])}")

    try:
        return search.run(announced, trials, checkpoint, keep)
    except BaseException:
        if search.done:
            _say(f"The trials so far are kept in {table}. Run this again to resume.")
        raise


def _leave(search: TrialSearch, result: Tuning, out: Path, report: Path) -> None:
    learned = learned_text(search.scenario, result)
    save_text(out / _TABLE, table_text(result))
    save_text(out / _SCENARIO, learned)
    pictures: list[Block] = []
    if result.compared:
        from dcamodel.plots.accuracy import trials_picture  # loads matplotlib

        pictures = [trials_picture(result.compared), Note("Each was predicted before it ran.")]
    document = [
        *result.document(),
        Section("Warnings", [Bullets(result.warnings)]),
        Section("Predicted against measured", pictures),
        Section("The tuned scenario", [Code(learned.splitlines())]),
    ]
    save_text(report, as_page("Trials on the host", document, "Measured on the host."))
    _say(f"Wrote {out / _TABLE}, {out / _SCENARIO} and {report}.")


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
