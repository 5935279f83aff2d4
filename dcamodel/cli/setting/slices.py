"""`dcamodel slices`."""

import dataclasses
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dcamodel.advice.slices import advise_slices, load_slice_map, parse_address
from dcamodel.base import limits
from dcamodel.base.errors import InputError, located
from dcamodel.base.units import parse_count
from dcamodel.cli.options import Quantity
from dcamodel.cli.output import JsonFlag, print_result
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.machine.presets import find_preset
from dcamodel.spec.machine.slices import RING_PRESET, slice_map


def slices(
    *addresses: str,
    cpu: str | None = None,
    core: Quantity = None,
    count: Annotated[Quantity, Parameter(name="--slices")] = None,
    map_file: Annotated[Path | None, Parameter(name="--map")] = None,
    json: JsonFlag = False,
) -> None:
    """Find an address's LLC slice, and the headroom that moves it near a core.

    Example: dcamodel slices 0x12345680 --cpu xeon-e5-2667v3 --core 0

    Parameters
    ----------
    addresses
        Physical addresses, such as 0x12345680.
    cpu
        A preset, or a CPU's name as lscpu prints it.
    core
        The core that reads the packet, numbered within its socket. The default is 0.
    count
        The number of slices, if not the CPU's own. Without --cpu, a Haswell is assumed.
    map_file
        A TOML file with the part's own hash or latencies.
    """
    machine = _machine(cpu, count)
    known = load_slice_map(map_file, machine) if map_file else slice_map(machine)
    with located("--core"):
        number = parse_count(core or 0, 0, len(known.cores) - 1)
    advice = advise_slices(known, number, [parse_address(address) for address in addresses])
    print_result(advice, as_json=json)


def _machine(cpu: str | None, count: str | None) -> Machine:
    if cpu is None and count is None:
        raise InputError("give --cpu, or the number of slices with --slices")
    machine = find_preset(cpu or RING_PRESET)
    if count is None:
        return machine
    with located("--slices"):
        slices = parse_count(count, 1, limits.CORES)
    return dataclasses.replace(
        machine,
        llc_slices=slices,
        llc_sets=machine.llc_sets // machine.llc_slices * slices,
        cores=machine.cores if cpu else slices,
    )
