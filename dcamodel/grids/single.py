"""`simulate` as users call it. The simulator knows no model, so readings become a service here."""

from functools import wraps
from typing import Any

from dcamodel.model.diagnosis.belief import with_inferred
from dcamodel.sim import simulation
from dcamodel.sim.results import Simulation
from dcamodel.spec.scenario import Scenario


@wraps(simulation.simulate)
def simulate(scenario: Scenario, **options: Any) -> Simulation:
    return simulation.simulate(with_inferred(scenario), **options)
