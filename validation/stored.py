"""The simulator's figures for the tests' seeded cases, kept so that CI need not run them again.

They are used only while the simulator and `spec` are unchanged. After an edit the tests simulate
each case, which is slower, until `python -m validation.stored` has recorded the figures anew.
"""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

import dcamodel
from dcamodel.base.units import LINE_BYTES
from dcamodel.model.results.types import HIT_METRICS, TRAFFIC_METRICS

ROOT = Path(__file__).parents[1]
FILE = ROOT / "validation/data/simulated.json"
RATES = (*HIT_METRICS, "l2_miss", "llc_miss")
USERS = ("against_model", "neighbours", "stacks")  # tests/*/test_NAME.py

Figures = dict[str, Any]


def simulated(scenario: dcamodel.Scenario, **options: Any) -> Figures:
    """Memory traffic, `accessed_bytes_per_s`, and under `workloads` the rates of each."""
    case = _digest(json.dumps([scenario.to_dict(), options], sort_keys=True).encode())
    if case not in _known():
        found = dcamodel.simulate(scenario, **options)
        _known()[case] = {
            **{name: getattr(found, name) for name in TRAFFIC_METRICS},
            "accessed_bytes_per_s": found.line_accesses * LINE_BYTES / found.seconds,
            "workloads": [{name: getattr(own, name) for name in RATES} for own in found.workloads],
        }
    return _known()[case]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _sources() -> str:
    paths = [path for name in ("sim", "spec") for path in (ROOT / "dcamodel" / name).rglob("*.*")]
    return _digest(b"".join(p.read_bytes() for p in sorted(paths) if "__pycache__" not in p.parts))


@cache
def _known() -> dict[str, Figures]:
    stored = json.loads(FILE.read_bytes()) if FILE.exists() else {}
    return stored["cases"] if stored.get("sources") == _sources() else {}


def record() -> None:
    import pytest

    _known().clear()
    tests = [str(path) for name in USERS for path in ROOT.glob(f"tests/*/test_{name}.py")]
    status = pytest.main(["-q", *tests])
    FILE.write_text(json.dumps({"sources": _sources(), "cases": _known()}) + "\n", "utf-8")
    raise SystemExit(status)


if __name__ == "__main__":
    from validation import stored  # the module that the tests fill, which `__main__` is not

    stored.record()
