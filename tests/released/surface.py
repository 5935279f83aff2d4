"""What a program can see of the package, as sets of names. A release's sets must stay subsets.

To record a release, with its checkout first on PYTHONPATH:

    python tests/released/surface.py > tests/released/VERSION/surface.json
"""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path

import dcamodel
from dcamodel.cli.main import JOBS, command_line, run
from dcamodel.spec import keys
from tests.host.fake_xeon import build_xeon

FILES = Path(__file__).parent / "0.2.0"
LOG = Path(__file__).parents[2] / "examples/logs/pcie.csv"
_CLASSES = ("sim.simulator.Simulator", "sim.options.Slicing")
_KEYED_BY_DATA = {"keys", "change", "rules", "constants", "evidence", "measured", "resident_bytes"}
_DEPTH = 3  # of attributes, below which lie the package's own types

_ROUTER = "--cpu 6140 --cores 4 --rx-ring 1024 --packet 1500 --rate 100Gbps"
_HOST = "{files}/recommendation.json --root {root}"
COMMAND_LINES = {
    "predict": "predict {files}/mix.toml",
    "predict a router": f"predict {_ROUTER}",
    "predict the printed chains": f"predict {_ROUTER} --model per-line",
    "recommend": f"recommend {_ROUTER} --budget 1GB/s --stall 200us",
    "simulate": "simulate {files}/mix.toml --packets 2000",
    "slices": "slices 0x1c0 --cpu xeon-e5-2667v3",
    "presets": "presets 6140",
    "init": "init {files}/readings --out {root}/drafted.toml",
    "counters": "counters {log}",
    "validate": f"validate {_ROUTER} --trace {{log}}",
    "validate a table": "validate --table {files}/measurements.csv",
    "calibrate": f"calibrate {_ROUTER} --trace {{log}} --fit tx --out {{root}}/logs.json",
    "calibrate a throughput": f"calibrate {_ROUTER} --throughput 7Mpps --out {{root}}/cost.json",
    "plan": "plan {files}/mix.toml --planner a4",
    "plan and compare": "plan {files}/mix.toml --compare isolate {files}/plan.json",
    "run": "run {files}/mix.toml --steps 2 --interval 1ms",
    "doctor": "doctor --root {root}",
    "apply": f"apply {_HOST} --yes",
    "status": f"apply {_HOST} --yes; status --root {{root}}",
    "restore": f"apply {_HOST} --yes; restore --root {{root}} --yes",
}


def mix():
    return dcamodel.load(FILES / "mix.toml")


def router():
    return dcamodel.load(LOG.with_name("router.toml"))


def host(folder):
    return build_xeon(folder / "host")


def _applied(folder):
    return dcamodel.apply(FILES / "recommendation.json", yes=True, root=host(folder))


CALLS = {
    "load": lambda _: mix(),
    "predict": lambda _: dcamodel.predict(mix()),
    "recommend": lambda _: dcamodel.recommend(
        router().replace(rx_ring=2048), "1GB/s", only=["ddio_ways", "rx_ring"]
    ),
    "sweep": lambda _: dcamodel.sweep(router(), ddio_ways=[2, 3]),
    "simulate": lambda _: dcamodel.simulate(mix(), packets=2000),
    "Simulator.advance": lambda _: exported(_CLASSES[0])(mix()).advance(1e-4),
    "presets": lambda _: dcamodel.presets("6140"),
    "chains": lambda _: dcamodel.chains(router()),
    "line_states": lambda _: dcamodel.line_states(router()),
    "printed_chains": lambda _: dcamodel.printed_chains(router(), "per-line"),
    "read_counters": lambda _: dcamodel.read_counters(LOG),
    "validate": lambda _: dcamodel.validate(router(), LOG),
    "validate a table": lambda _: dcamodel.validate(table=FILES / "measurements.csv"),
    "calibrate": lambda _: dcamodel.calibrate(router(), LOG, fit="tx"),
    "calibrate a throughput": lambda _: dcamodel.calibrate(router(), throughput="7 Mpps"),
    "plan": lambda _: dcamodel.plan(mix(), "a4"),
    "compare_plans": lambda _: dcamodel.compare_plans(mix(), ["isolate"]),
    "run": lambda _: dcamodel.run(mix(), "a4", steps=2, interval="1ms"),
    "apply": _applied,
    "restore": lambda folder: (_applied(folder), dcamodel.restore(root=folder / "host"))[1],
}


def exported(name):
    module, _, last = f"dcamodel.{name}".rpartition(".")
    return getattr(importlib.import_module(module), last)


def arguments(function):
    """Those that can be given by position come first, and `*` marks their end."""
    found = inspect.signature(function).parameters.values()
    by_position = [each.name for each in found if each.kind < each.VAR_POSITIONAL]
    return [*by_position, "*", *(each.name for each in found if each.kind == each.KEYWORD_ONLY)]


def callables():
    """Every exported function, and the methods of the classes that users build."""
    names = [name for name in dcamodel.__all__ if not inspect.isclass(exported(name))]
    found = {name: exported(name) for name in (*names, "Live", *_CLASSES)}
    found |= {f"plots.{name}": exported(f"plots.{name}") for name in dcamodel.plots.__all__}
    for owner in ("Scenario", _CLASSES[0]):
        members = inspect.getmembers(exported(owner), inspect.isroutine)
        found |= {f"{owner}.{name}": each for name, each in members if name[0] != "_"}
    return found


def flags(command):
    arguments = command_line()[command].assemble_argument_collection()
    names = (name for each in arguments for name in each.parameter.name)
    return {name for name in names if name.startswith("--")}


def scenario_keys():
    tables = {"machine": keys.MACHINE, "queues": keys.QUEUES, "service": keys.SERVICE}
    return {f"{name}.{key}" for name, table in (tables | keys.WORKLOAD).items() for key in table}


def paths(value, depth=9):
    """Dotted names of keys and attributes, over all of a list's items."""
    if isinstance(value, Mapping):
        members = {key: each for key, each in value.items() if isinstance(key, str)}
    elif isinstance(value, list | tuple) and not hasattr(value, "_fields"):
        return set().union(*(paths(item, depth) for item in value[:20]))
    elif type(value).__module__.startswith("dcamodel"):
        inherited = dir(tuple) if isinstance(value, tuple) else dir(str) * isinstance(value, str)
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        names = {*dir(value), *(field.name for field in fields)} - set(inherited)
        members = {name: getattr(value, name) for name in names if name[0] != "_"}
    else:
        return set()
    found = set(members)
    for name, member in members.items():
        is_input = name in ("scenario", "machine") or isinstance(value, dcamodel.Scenario)
        if depth > 1 and name not in _KEYED_BY_DATA and not is_input:
            found |= {f"{name}.{path}" for path in paths(member, depth - 1)}
    return found


def attributes(call, folder):
    result = CALLS[call](folder)
    own = {name for name in dir(result) if name[0] != "_"} if isinstance(result, Mapping) else ()
    return paths(result, _DEPTH).union(own)


def json_keys(name, folder):
    places = {"files": FILES, "root": host(folder), "log": LOG}
    for line in COMMAND_LINES[name].split(";"):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            status = run([*(word.format(**places) for word in shlex.split(line)), "--json"])
        assert status != 2, line
    return paths([json.loads(each) for each in _documents(printed.getvalue())])


def _documents(text):
    return [text] if text.startswith(("{\n", "[\n")) else text.splitlines()


def _in_a_new_folder(function, name):
    with tempfile.TemporaryDirectory() as folder:
        return sorted(function(name, Path(folder)))


if __name__ == "__main__":
    surface = {
        "exports": sorted(dcamodel.__all__),
        "arguments": {name: arguments(each) for name, each in callables().items()},
        "flags": {command: sorted(flags(command)) for job in JOBS.values() for command in job},
        "keys": sorted(scenario_keys()),
        "attributes": {call: _in_a_new_folder(attributes, call) for call in CALLS},
        "json": {name: _in_a_new_folder(json_keys, name) for name in COMMAND_LINES},
    }
    print(json.dumps(surface, indent=0))
