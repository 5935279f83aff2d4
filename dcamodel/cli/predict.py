"""`dcamodel predict`."""

from pathlib import Path

from dcamodel.cli.options import ScenarioFlags
from dcamodel.cli.output import JsonFlag, print_json, warn
from dcamodel.model import engine, prediction


def predict(*files: Path, flags: ScenarioFlags | None = None, json: JsonFlag = False) -> None:
    """Predict hit rates and memory traffic.

    Example: dcamodel predict --cpu xeon-gold-6140 --cores 4 --rx-ring 1024 --packet 1500 --rate 100G

    Parameters
    ----------
    files
        Scenario files. With --json, each gives one line.
    """
    engine.expect_single_use()
    sources = files or (None,)
    scenarios = [(flags or ScenarioFlags()).scenario(file) for file in sources]
    for file, scenario in zip(sources, scenarios, strict=True):
        result = prediction.predict(scenario)
        warn(f"{file}: {text}" if len(sources) > 1 else text for text in result.warnings)
        if json:
            print_json(result.to_dict())
        else:
            print(f"{file}\n\n{result}\n" if len(sources) > 1 else result)
