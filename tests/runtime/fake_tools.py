"""Stand-ins for perf and pcm-pcie that print invented counters down a real pipe."""

import os
import sys

ICE_LAKE_EVENTS = " ".join(
    f"unc_cha_tor_inserts.io_{outcome}_{opcode}"
    for outcome in ("hit", "miss")
    for opcode in ("itom", "itomcachenear")
)
# CPU 1 reads blocks that have leaked. The counts are per second.
_PERF = """
import itertools, os, sys, time
if sys.argv[1] == "list":
    sys.exit(print({listed!r}))
if "task-clock" in sys.argv:
    sys.exit(None if os.path.exists({folder!r} + "/new") else "unknown option")
interval_s = int(sys.argv[sys.argv.index("-I") + 1]) / 1000
for number in itertools.count(1):
    time.sleep(interval_s)
    while os.path.exists({folder!r} + "/stall"):
        time.sleep(0.01)
    if os.path.exists({folder!r} + "/die"):
        sys.exit("No permission to enable event.")
    harmed = os.path.exists({folder!r} + "/harm")
    rows = [
        (cpu, name, 1e7 * part)
        for cpu, miss in enumerate([0.5 if harmed else 0.1, 0.9, 0.1, 0.1, 0.1, 0.9])
        for name, part in [
            ("mem_load_retired.l2_hit", 1),
            ("mem_load_retired.l2_miss", 1),
            ("longest_lat_cache.reference", 1),
            ("longest_lat_cache.miss", miss),
        ]
    ]
    rows += [(0, event, 1e8 + 1e8 * ("miss" in event)) for event in sys.argv if "tor" in event]
    rows += [(0, event, 1e7) for event in sys.argv if "cas_count" in event]
    for cpu, event, rate in rows:
        count = round(rate * interval_s) + number
        count *= not os.path.exists({folder!r} + "/zero")
        line = f"{{number * interval_s:.9f}};CPU{{cpu}};{{count}};;{{event}};1;100.00;;"
        print(line, file=sys.stderr)
"""
# A C program's output to a pipe is buffered, unless stdbuf has asked otherwise.
_PCM = """
import itertools, os, time
assert os.environ["PCM_NO_RDT"] == "1"
for number in itertools.count(1):
    time.sleep(0.05)
    print("Skt,PCIRdCur,RFO,CRd,DRd,ItoM,PRd,WiL")
    for label, count in (("Total", 300 + number), ("Miss", 200), ("Hit", 100 + number)):
        print(f"0,0,0,0,0,{count},0,0({label})", flush=os.environ.get("_STDBUF_O") == "L")
"""


def install_tools(folder, monkeypatch, *, listed=ICE_LAKE_EVENTS, pcm=False):
    """Put the stand-ins first on PATH.

    Files named `stall`, `zero` and `die` in the folder upset perf. `harm` raises CPU 0's misses.
    With `new`, perf has --no-affinity.
    """
    folder.mkdir(exist_ok=True)
    scripts = {"perf": _PERF.format(listed=listed, folder=str(folder))}
    for name, text in (scripts | ({"pcm-pcie": _PCM} if pcm else {})).items():
        (folder / name).write_text(f"#!{sys.executable} -IS\n{text}")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return folder
