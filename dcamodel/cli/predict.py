"""`dcamodel predict`."""

from pathlib import Path

from dcamodel.cli.options import PlotFlag, ScenarioFlags
from dcamodel.cli.output import JsonFlag, print_json, warn
from dcamodel.model import prediction
from dcamodel.spec.errors import InputError


def predict(
    *files: Path,
    model: str = "corrected",
    flags: ScenarioFlags | None = None,
    plot: PlotFlag = None,
    json: JsonFlag = False,
) -> None:
    """Predict hit rates and memory traffic.

    Example: dcamodel predict --cpu 6140 --cores 4 --rx-ring 1024 --packet 1500 --rate 100G

    Parameters
    ----------
    files
        Scenario files. With --json, each gives one line.
    model
        Or one of the paper's chains as printed: basic, per-line or per-core.
    """
    sources = files or (None,)
    if plot and len(sources) > 1:
        raise InputError("--plot: takes one scenario at a time")
    scenarios = [(flags or ScenarioFlags()).scenario(file) for file in sources]
    for file, scenario in zip(sources, scenarios, strict=True):
        result = prediction.predict(scenario, model=model)
        warn(f"{file}: {text}" if len(sources) > 1 else text for text in result.warnings)
        if json:
            print_json(result.to_dict())
        else:
            print(f"{file}\n\n{result}\n" if len(sources) > 1 else result)
        if plot:
            from dcamodel.plots import style, where  # loads matplotlib

            style.save(where.overview(scenario, result), plot)
