"""`dcamodel presets`."""

import dataclasses

from dcamodel.cli.output import JsonFlag, print_json, print_table
from dcamodel.spec.presets import find_preset, preset_names
from dcamodel.spec.units import format_bytes

_VALIDATION = {
    "measured": "measured",
    "sparse": "a few runs",
    "generation": "on a sibling",
    "none": "unvalidated",
}


def presets(*, json: JsonFlag = False) -> None:
    """List the CPU presets, and how far each is validated.

    Example: dcamodel presets --json
    """
    machines = [find_preset(name) for name in preset_names()]
    if json:
        print_json({"presets": [dataclasses.asdict(machine) for machine in machines]})
        return
    print_table(
        ["preset", "generation", "LLC", "ways", "one way", "validation"],
        (
            [
                machine.preset,
                machine.generation,
                format_bytes(machine.way_bytes * machine.llc_ways),
                str(machine.llc_ways),
                format_bytes(machine.way_bytes),
                _VALIDATION[machine.validation],
            ]
            for machine in machines
        ),
    )
