"""Predict what Intel DDIO will do to a server's cache and memory traffic.

The names below are the public API. Each is imported on first use, so that
`import dcamodel` loads neither numba nor matplotlib.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dcamodel.advise.recommendation import recommend as recommend
    from dcamodel.grids.simulating import sweep_simulations as sweep_simulations
    from dcamodel.grids.solving import sweep as sweep
    from dcamodel.model.distributions import line_states as line_states
    from dcamodel.model.prediction import predict as predict
    from dcamodel.model.printed import printed_chains as printed_chains
    from dcamodel.sim.simulation import simulate as simulate
    from dcamodel.spec.errors import InputError as InputError
    from dcamodel.spec.results import Metric as Metric
    from dcamodel.spec.results import Prediction as Prediction
    from dcamodel.spec.scenario import Scenario as Scenario
    from dcamodel.traces.scenario_file import load as load

__version__ = "0.1.0"

_HOMES = {
    "InputError": "spec.errors",
    "Metric": "spec.results",
    "Prediction": "spec.results",
    "Scenario": "spec.scenario",
    "line_states": "model.distributions",
    "load": "traces.scenario_file",
    "predict": "model.prediction",
    "printed_chains": "model.printed",
    "recommend": "advise.recommendation",
    "simulate": "sim.simulation",
    "sweep": "grids.solving",
    "sweep_simulations": "grids.simulating",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'dcamodel' has no attribute {name!r}")
        return getattr(import_module(f"dcamodel.{_HOMES[name]}"), name)
