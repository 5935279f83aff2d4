"""Predict what Intel DDIO will do to a server's cache and memory traffic.

The names below are the public API. Each is imported on first use, so that
`import dcamodel` loads neither numba nor matplotlib.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dcamodel.advise.comparing import compare_plans as compare_plans
    from dcamodel.advise.planning import plan as plan
    from dcamodel.advise.recommendation import recommend as recommend
    from dcamodel.compare.from_logs import calibrate as calibrate
    from dcamodel.compare.validating import validate as validate
    from dcamodel.grids.simulating import sweep_simulations as sweep_simulations
    from dcamodel.grids.solving import sweep as sweep
    from dcamodel.host.actions import apply as apply
    from dcamodel.host.actions import restore as restore
    from dcamodel.model.distributions import chains as chains
    from dcamodel.model.distributions import line_states as line_states
    from dcamodel.model.prediction import predict as predict
    from dcamodel.model.printed import printed_chains as printed_chains
    from dcamodel.runtime.live import Live as Live
    from dcamodel.runtime.running import run as run
    from dcamodel.sim.simulation import simulate as simulate
    from dcamodel.spec.errors import InputError as InputError
    from dcamodel.spec.presets import presets as presets
    from dcamodel.spec.results import Metric as Metric
    from dcamodel.spec.results import Prediction as Prediction
    from dcamodel.spec.scenario import Scenario as Scenario
    from dcamodel.traces.counter_log import read_counters as read_counters
    from dcamodel.traces.scenario_file import load as load

__version__ = "0.2.0"

_HOMES = {
    "InputError": "spec.errors",
    "Live": "runtime.live",
    "Metric": "spec.results",
    "Prediction": "spec.results",
    "Scenario": "spec.scenario",
    "apply": "host.actions",
    "calibrate": "compare.from_logs",
    "chains": "model.distributions",
    "line_states": "model.distributions",
    "load": "traces.scenario_file",
    "compare_plans": "advise.comparing",
    "plan": "advise.planning",
    "predict": "model.prediction",
    "presets": "spec.presets",
    "printed_chains": "model.printed",
    "read_counters": "traces.counter_log",
    "recommend": "advise.recommendation",
    "restore": "host.actions",
    "run": "runtime.running",
    "simulate": "sim.simulation",
    "sweep": "grids.solving",
    "sweep_simulations": "grids.simulating",
    "validate": "compare.validating",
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
