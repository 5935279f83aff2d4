"""The speed and memory of questions and sweeps. Needs `pip install pycachesim`."""

import compileall
import json
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from dcamodel import Scenario
from validation.reporting import (
    Cost,
    cost_of,
    describe_host,
    format_fraction,
    markdown_table,
    write_report,
)

ROUNDS = 9
EXIT_NOTHING_FITS = 3
MOST_ADDRESS_SPACE_MB = 500
ROWS_IN_A_YARDSTICK = 1500
YARDSTICK_S = 10
FLAGS = shlex.split("--cpu xeon-gold-6140 --cores 4 --rx-ring 1024 --packet 1500 --rate 100Gbps")
COMMAND = [sys.executable, "-m", "dcamodel"]
IMPORT_NUMPY = [sys.executable, "-c", "import numpy"]
ROUTER = {"cores": 4, "rx_ring": 1024, "packet_bytes": 1500, "rate": "100 Gbps"}
IMIX = ROUTER | {"packet_bytes": "imix", "touch": "all"}
KINDS = (
    IMIX | {"rate": "25 Gbps"},
    {"kind": "storage", "block_bytes": "128 KiB", "queue_depth": 32, "rate": "2 GB/s"},
    {"kind": "memory", "working_set": "8 MiB", "rate": "5 GB/s"},
)
# Run in a fresh process. Prints the peak address space in kB, and whether numba was loaded.
ASK = """import json, re, sys, numpy
if len(sys.argv) > 1:
    import dcamodel
    scenario = dcamodel.Scenario.from_dict(json.load(open(sys.argv[2])))
    getattr(dcamodel, sys.argv[1])(scenario, **json.loads(sys.argv[3]))
print(re.search(r"VmPeak:\\s*(\\d+)", open("/proc/self/status").read())[1], "numba" in sys.modules)
"""

Keys = dict[str, Any]


def scenarios() -> dict[str, Keys]:
    def on(*workloads: Keys, preset: str = "xeon-gold-6140", **machine: Any) -> Keys:
        return {"machine": {"preset": preset, **machine}, "workload": list(workloads)}

    uneven = IMIX | {"cores": 16, "core_shares": list(range(100, 116))}
    queues = {"rx": list(range(8, 120, 8))}
    unequal = {"cores": 14, "core_shares": list(range(1, 15)), "queues": queues}
    sizes = {64 * lines: 25 - lines for lines in range(1, 25)}
    twelve = (
        KINDS[n % 3] | {"cores": 1, "cat_mask": (0b11 if n < 6 else 0b1111) << n % 8}
        for n in range(12)
    )
    masks = [(2**width - 1) << shift for width in range(2, 12) for shift in range(16 - width)]
    crowd = uneven | {"aligned": True, "packet_bytes": dict.fromkeys(range(64, 9000, 37), 1)}
    largest = (crowd | {"cat_mask": masks[n], "node": n % 8} for n in range(64))
    return {
        "imix": on(IMIX),
        "three": on(*(kind | {"cores": 4} for kind in KINDS)),
        "twelve": on(*twelve),
        "unequal": on(ROUTER | unequal | {"packet_bytes": sizes}, preset="xeon-gold-6132"),
        "uneven": on(uneven | {"rate": "200 Gbps"}, preset="xeon-platinum-8570"),
        "sizes": on(IMIX | {"packet_bytes": dict.fromkeys(range(1, 65537), 1)}),
        "largest": on(*largest, preset="xeon-platinum-8480+", snc=8),
    }


def _ask(function: str, name: str, folder: str) -> list[str]:
    keywords = {"budget": "1GB/s"} if function == "recommend" else {}
    return [sys.executable, "-c", ASK, function, f"{folder}/{name}.json", json.dumps(keywords)]


def timed(folder: str) -> Iterator[tuple[str, list[str], float | None]]:
    """Each question, its command, and the most that it may take."""
    recommend = [*COMMAND, "recommend", *FLAGS, "--budget", "1GB/s"]
    yield "The README's `dcamodel recommend`", recommend, 3
    mix = Path(__file__).parents[1] / "examples/mix.toml"
    yield "`dcamodel recommend examples/mix.toml`", [*COMMAND, "recommend", str(mix)], 40
    yield "The README's, for kernel sockets", [*recommend, "--set", "stack=kernel"], 6
    yield "`predict` of IMIX with every line touched", _ask("predict", "imix", folder), 8
    yield "`recommend` for a mix of three workloads", _ask("recommend", "three", folder), 40
    yield "`plan` for that mix", _ask("plan", "three", folder), 60
    yield "`predict` of twelve workloads", _ask("predict", "twelve", folder), None
    yield "`predict` of 14 unequal cores and 24 sizes", _ask("predict", "unequal", folder), None


def sized(folder: str) -> Iterator[tuple[str, list[str]]]:
    yield "`recommend` for 16 unequal cores and IMIX", _ask("recommend", "uneven", folder)
    yield "`recommend` for all 65,536 packet sizes", _ask("recommend", "sizes", folder)
    yield "`plan` for a mix of three workloads", _ask("plan", "three", folder)
    title = "`predict` of 64 masks, 1,024 unequal cores, 242 aligned sizes and 8 clusters"
    yield title, _ask("predict", "largest", folder)


def imports_of_numpy(command: list[str], folder: str) -> tuple[float, float]:
    """By wall time and by CPU time. The two take turns, so that both meet the same load."""
    status = subprocess.run(command, capture_output=True, check=False).returncode
    status = status if status == EXIT_NOTHING_FITS else 0
    pairs = [
        (cost_of(IMPORT_NUMPY), cost_of(command, status=status, NUMBA_CACHE_DIR=folder))
        for _ in range(ROUNDS)
    ]
    return (
        median(ours.wall_s / numpy.wall_s for numpy, ours in pairs),
        median(ours.cpu_s / numpy.cpu_s for numpy, ours in pairs),
    )


def address_space_mb(command: list[str]) -> float:
    peak_kb, compiler = subprocess.check_output(command, text=True).split()
    if compiler == "True":
        raise SystemExit(f"{command[3]} loaded numba")
    return int(peak_kb) * 1024 / 1e6


def sweep_cost(rows: int, folder: str) -> Cost:
    """A larger sweep takes the same span of rings in finer steps."""
    rings = f"rx_ring=64..8063:{8_000_000 // rows}"
    vary = [rings, "ddio_ways=2..11", "cores=1..10", "packet_bytes=150..1500:150"]
    varied = [word for each in vary for word in ("--vary", each)]
    command = [*COMMAND, "sweep", *FLAGS, *varied, "--out", f"{folder}/sweep.csv"]
    return cost_of(command, NUMBA_CACHE_DIR=folder)


def pycachesim_million_s() -> float:
    """A mean over some seconds, as a sweep's time is: a shared host's speed swings within one."""
    from validation.simulator_speed import pycachesim_round

    run = pycachesim_round(Scenario.build("xeon-gold-6140", **ROUTER))
    accesses, start_s = 0, time.perf_counter()
    while (spent_s := time.perf_counter() - start_s) < YARDSTICK_S:
        accesses += run()
    return 1e6 * spent_s / accesses


def _limit(figure: float, limit: float | None) -> str:
    return "-" if limit is None else f"{limit:,g}{', missed' * (figure > limit)}"


def main() -> None:
    compileall.compile_dir(Path(__file__).parents[1] / "dcamodel", quiet=1)  # as pip does
    with tempfile.TemporaryDirectory() as folder:
        for name, keys in scenarios().items():
            Path(folder, f"{name}.json").write_text(json.dumps(keys))
        import_s = median(cost_of(IMPORT_NUMPY).wall_s for _ in range(ROUNDS))
        times = [(what, *imports_of_numpy(run, folder), most) for what, run, most in timed(folder)]
        numpy_mb = address_space_mb([sys.executable, "-c", ASK])
        peaks = [(what, address_space_mb(run) - numpy_mb) for what, run in sized(folder)]
        if any(Path(folder).rglob("*.nbi")):
            raise SystemExit("a question compiled something")
        before_s = pycachesim_million_s()
        sweeps = [(rows, sweep_cost(rows, folder)) for rows in (10**5, 10**6)]
    million_s, largest = (before_s + pycachesim_million_s()) / 2, sweeps[-1][1]
    time_table = markdown_table(
        ["", "Wall time", "CPU time", "Limit"],
        (
            [what, f"{wall:.1f}", f"{cpu:.1f}", _limit(wall, most)]
            for what, wall, cpu, most in times
        ),
    )
    peak_table = markdown_table(
        ["", "MB", "Limit"],
        ([what, f"{mb:.0f}", _limit(mb, MOST_ADDRESS_SPACE_MB)] for what, mb in peaks),
    )
    sweep_table = markdown_table(
        ["Configurations", "Wall time", "One, by wall time", "One, by CPU time"],
        (
            [f"{rows:,}", f"{cost.wall_s:.1f} s"]
            + [format_fraction(spent_s / rows / million_s) for spent_s in (cost.wall_s, cost.cpu_s)]
            for rows, cost in sweeps
        ),
    )
    missed = largest.wall_s / 10**6 > million_s / ROWS_IN_A_YARDSTICK
    report = f"""# Model speed and memory

**Measured** by `python -m validation.model_speed` on {describe_host()}.

## Questions

Each is a fresh process with Python's bytecode but an empty numba cache, and none compiled
anything. Times are medians of {ROUNDS}, in multiples of `python -c "import numpy"`, which took
{import_s * 1e3:.0f} ms. The mix is an IMIX forwarder that touches every line, a disk reader and a
neighbour.

{time_table}

The peak address space, beyond the {numpy_mb:.0f} MB that importing NumPy takes:

{peak_table}

## Sweeps

`dcamodel sweep` over rings, ways, cores and fixed packet sizes, from start-up to a synced CSV with
both bounds and the estimate. One configuration's cost is a share of the {million_s * 1e3:.0f} ms
that pycachesim took for a million accesses, over {YARDSTICK_S} s before and after.
The limit for the million is 1/{ROWS_IN_A_YARDSTICK:,}
by wall time, and is {"missed" if missed else "met"}.

{sweep_table}

The largest process of the million held {largest.peak_mb:.0f} MB.
"""
    write_report("model_speed", report)
    if "missed" in report:
        raise SystemExit("a figure is beyond its limit")


if __name__ == "__main__":
    main()
