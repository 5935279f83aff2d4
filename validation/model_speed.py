"""The speed and memory of `recommend`, `predict` and `sweep`. Needs `pip install pycachesim`."""

import shlex
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from statistics import median

import dcamodel
from dcamodel import Scenario
from validation.reporting import cost_of, describe_host, markdown_table, write_report

ROUNDS = 9
FLAGS = shlex.split("--cpu xeon-gold-6140 --cores 4 --rx-ring 1024 --packet 1500 --rate 100Gbps")
COMMAND = [sys.executable, "-m", "dcamodel"]
IMPORT_NUMPY = [sys.executable, "-c", "import numpy"]
ROUTER = {"cores": 4, "rx_ring": 1024, "packet_bytes": 1500, "rate": "100 Gbps"}

Row = tuple[str, float, float | None]  # what, the figure, and the most that it may be


def unequal_cores() -> Scenario:
    keys = {"cores": 14, "core_shares": list(range(1, 15)), "queues.rx": list(range(8, 120, 8))}
    sizes = {64 * lines: 25 - lines for lines in range(1, 25)}
    return Scenario.build("xeon-gold-6132", **ROUTER | keys | {"packet_bytes": sizes})


def twelve_workloads() -> Scenario:
    kinds = (
        ROUTER | {"packet_bytes": "imix", "touch": "all", "rate": "25 Gbps"},
        {"kind": "storage", "block_bytes": "128 KiB", "queue_depth": 32, "rate": "2 GB/s"},
        {"kind": "memory", "working_set": "8 MiB", "rate": "5 GB/s"},
    )
    workloads = [
        kinds[index % 3] | {"cores": 1, "cat_mask": (0b11 if index < 6 else 0b1111) << index % 8}
        for index in range(12)
    ]
    return Scenario.from_dict({"machine": {"preset": "xeon-gold-6140"}, "workload": workloads})


def command_costs(folder: str) -> tuple[float, float, float]:
    """The import's seconds, and the command's seconds and peak MB with no compiled code at hand."""
    recommend = [*COMMAND, "recommend", *FLAGS, "--budget", "1GB/s"]
    pairs = [
        (cost_of(IMPORT_NUMPY), cost_of(recommend, NUMBA_CACHE_DIR=folder)) for _ in range(ROUNDS)
    ]
    return (
        median(numpy.wall_s for numpy, _ in pairs),
        median(ours.wall_s for _, ours in pairs),
        max(ours.peak_mb for _, ours in pairs),
    )


def sweep_command(rows: int, folder: str) -> list[str]:
    """A larger sweep takes the same span of rings in finer steps."""
    rings = f"rx_ring=64..8063:{8_000_000 // rows}"
    vary = [rings, "ddio_ways=2..11", "cores=1..10", "packet_bytes=150..1500:150"]
    varied = [word for each in vary for word in ("--vary", each)]
    return [*COMMAND, "sweep", *FLAGS, *varied, "--out", f"{folder}/sweep.csv"]


def pycachesim_million_s() -> float:
    from validation.simulator_speed import pycachesim_round

    run = pycachesim_round(Scenario.build("xeon-gold-6140", **ROUTER))

    def once() -> float:
        start_s = time.perf_counter()
        return 1e6 / run() * (time.perf_counter() - start_s)

    return median(once() for _ in range(ROUNDS))


def predict_rows(import_s: float) -> Iterator[Row]:
    for title, scenario in (
        ("one workload of one size", Scenario.build("xeon-gold-6140", **ROUTER)),
        ("14 unequal cores and 24 sizes", unequal_cores()),
        ("a mix of twelve workloads", twelve_workloads()),
    ):
        seconds = timeit.repeat(lambda s=scenario: dcamodel.predict(s), number=1, repeat=ROUNDS)
        yield f"`predict`, compiled, for {title}", median(seconds) / import_s, 1


def _table(unit: str, rows: list[Row], digits: str) -> str:
    return markdown_table(
        ["", unit, "Limit"],
        (
            [what, f"{figure:{digits}}", f"{limit:,g}" if limit else "-"]
            for what, figure, limit in rows
        ),
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        import_s, recommend_s, recommend_mb = command_costs(folder)
        fresh = {"NUMBA_CACHE_DIR": folder, "DCAMODEL_ENGINE": "compiled"}
        first, loaded = (cost_of([*COMMAND, "predict", *FLAGS], **fresh) for _ in range(2))
        small, large = (cost_of(sweep_command(rows, folder), **fresh) for rows in (10**5, 10**6))
    times = [("The README's `recommend`, with nothing compiled", recommend_s / import_s, 8)]
    times += predict_rows(import_s)
    times += [("Compiling the kernel, once", (first.wall_s - loaded.wall_s) / import_s, None)]
    peaks = [
        ("`recommend`", recommend_mb, 400),
        ("`predict`, compiled", loaded.peak_mb, 400),
        ("The same while it compiles", first.peak_mb, 400),
        ("A sweep of 1,000,000", large.peak_mb, 1000),
    ]
    million_s = pycachesim_million_s()
    sweeps = markdown_table(
        ["Configurations", "Wall time", "One, by wall time", "One, by CPU time"],
        (
            [
                f"{rows:,}",
                f"{cost.wall_s:.1f} s",
                *(f"1/{rows * million_s / spent_s:,.0f}" for spent_s in (cost.wall_s, cost.cpu_s)),
            ]
            for rows, cost in ((10**5, small), (10**6, large))
        ),
    )
    write_report(
        "model_speed",
        f"""# Model speed and memory

Written by `python -m validation.model_speed` on {describe_host()}.

Times are medians of {ROUNDS}, as a multiple of `python -c "import numpy"`, which took
{import_s * 1e3:.0f} ms in the same run.

{_table("Time", times, ".3g")}

{_table("Peak MB", peaks, ".0f")}

## Sweeps

`dcamodel sweep` over rings, ways, cores and fixed packet sizes, from start-up to a synced CSV with
both bounds and the estimate. One configuration's cost is given as a share of the
{million_s * 1e3:.0f} ms that pycachesim took for a million accesses. The limit is 1/500.

{sweeps}
""",
    )
    too_slow = small.wall_s / 10**5 > million_s / 500
    if too_slow or any(limit and figure > limit for _, figure, limit in times + peaks):
        raise SystemExit("a figure is beyond its limit")


if __name__ == "__main__":
    main()
