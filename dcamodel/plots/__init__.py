"""Pictures of results. Each function draws on `ax`, or on a new one, and returns it."""

from dcamodel.plots.accuracy import predicted_against_measured
from dcamodel.plots.curves import latency_distributions, metric_curves
from dcamodel.plots.maps import ring_map, way_map
from dcamodel.plots.plans import plan_map, planners_compared
from dcamodel.plots.style import save
from dcamodel.plots.where import life_cycle, state_diagram, traffic_by_source

hit_rates = metric_curves  # its name in 0.1.0

__all__ = [
    "hit_rates",
    "latency_distributions",
    "life_cycle",
    "metric_curves",
    "plan_map",
    "planners_compared",
    "predicted_against_measured",
    "ring_map",
    "save",
    "state_diagram",
    "traffic_by_source",
    "way_map",
]
