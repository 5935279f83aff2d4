"""`dcamodel predict`."""

from pathlib import Path

from dcamodel.base.errors import InputError
from dcamodel.cli.options import PlotFlag, ScenarioFlags
from dcamodel.cli.output import JsonFlag, print_answer, print_json, warn
from dcamodel.model.results import prediction, report


def predict(
    *files: Path,
    model: str = "corrected",
    plan: Path | None = None,
    flags: ScenarioFlags | None = None,
    plot: PlotFlag = None,
    json: JsonFlag = False,
) -> None:
    """Predict hit rates, memory traffic and throughput.

    Example: dcamodel predict --cpu 6140 --cores 4 --rx-ring 1024 --packet 1500 --rate 100G

    Parameters
    ----------
    files
        Scenario files. Several are set side by side; with --json, each gives one line.
    model
        Or one of the paper's chains as printed: basic, per-line or per-core.
    plan
        The JSON of `dcamodel plan` or `dcamodel recommend`, whose masks replace the scenario's.
    """
    sources = files or (None,)
    if plot and len(sources) > 1:
        raise InputError("--plot: takes one scenario at a time")
    scenarios = [(flags or ScenarioFlags()).scenario(file) for file in sources]
    notes: list[str] = []
    if plan:
        from dcamodel.spec.under_plan import under_plan_file

        planned = [under_plan_file(scenario, plan) for scenario in scenarios]
        scenarios = [scenario for scenario, _ in planned]
        notes += dict.fromkeys(note for _, own in planned for note in own)
    results = [prediction.predict(scenario, model=model) for scenario in scenarios]
    for file, result in zip(sources, results, strict=True):
        notes += (f"{file}: {text}" if len(sources) > 1 else text for text in result.warnings)
    if json:
        warn(notes)
        for result in results:
            print_json(result.to_dict())
    elif len(results) == 1:
        print_answer(report.answer(results[0]), notes, report.details(results[0]))
    else:
        from dcamodel.model.results import side_by_side

        names = [str(file) for file in files]
        details = side_by_side.details(names, scenarios, results)
        print_answer(side_by_side.answer(names, results), notes, details)
    if plot:
        from dcamodel.plots import style, where  # loads matplotlib

        style.save(where.overview(scenarios[0], results[0]), plot)
