"""Predict what Intel DDIO will do to a server's cache and memory traffic.

The names below are the public API. Each is imported on first use, so that
`import dcamodel` loads neither numba nor matplotlib.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dcamodel.advice.api import recommend as recommend
    from dcamodel.base.errors import InputError as InputError
    from dcamodel.compare.calibration.api import calibrate as calibrate
    from dcamodel.compare.validation.api import validate as validate
    from dcamodel.grids.simulating import sweep_simulations as sweep_simulations
    from dcamodel.grids.single import simulate as simulate
    from dcamodel.grids.solving import sweep as sweep
    from dcamodel.host.change.changes import apply as apply
    from dcamodel.host.change.changes import restore as restore
    from dcamodel.model.paper.printed import printed_chains as printed_chains
    from dcamodel.model.results.chains import chains as chains
    from dcamodel.model.results.chains import line_states as line_states
    from dcamodel.model.results.prediction import predict as predict
    from dcamodel.model.results.types import Metric as Metric
    from dcamodel.model.results.types import Prediction as Prediction
    from dcamodel.plans.api import compare_plans as compare_plans
    from dcamodel.plans.api import plan as plan
    from dcamodel.runtime.running import run as run
    from dcamodel.runtime.sources.live import Live as Live
    from dcamodel.spec.machine.presets import presets as presets
    from dcamodel.spec.scenario import Scenario as Scenario
    from dcamodel.spec.workload.pools import Pool as Pool
    from dcamodel.spec.workload.pools import Step as Step
    from dcamodel.spec.workload.stack import Stack as Stack
    from dcamodel.traces.counter_log import read_counters as read_counters
    from dcamodel.traces.scenario_file import load as load
    from dcamodel.trials.tuning import tune as tune
    from dcamodel.trials.verifying import verify as verify

__version__ = "0.3.0"

_HOMES = {
    "InputError": "base.errors",
    "Live": "runtime.sources.live",
    "Metric": "model.results.types",
    "Pool": "spec.workload.pools",
    "Prediction": "model.results.types",
    "Scenario": "spec.scenario",
    "Stack": "spec.workload.stack",
    "Step": "spec.workload.pools",
    "apply": "host.change.changes",
    "calibrate": "compare.calibration.api",
    "chains": "model.results.chains",
    "line_states": "model.results.chains",
    "load": "traces.scenario_file",
    "compare_plans": "plans.api",
    "plan": "plans.api",
    "predict": "model.results.prediction",
    "presets": "spec.machine.presets",
    "printed_chains": "model.paper.printed",
    "read_counters": "traces.counter_log",
    "recommend": "advice.api",
    "restore": "host.change.changes",
    "run": "runtime.running",
    "simulate": "grids.single",
    "sweep": "grids.solving",
    "sweep_simulations": "grids.simulating",
    "tune": "trials.tuning",
    "validate": "compare.validation.api",
    "verify": "trials.verifying",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "plots":
            return import_module("dcamodel.plots")
        if name not in _HOMES:
            raise AttributeError(f"module 'dcamodel' has no attribute {name!r}")
        return getattr(import_module(f"dcamodel.{_HOMES[name]}"), name)
