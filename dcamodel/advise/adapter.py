"""Between the model and the planners: a prediction becomes a sample."""

from dcamodel.control.inputs import Sample, TenantSample
from dcamodel.spec.plan import Plan
from dcamodel.spec.results import Prediction
from dcamodel.spec.units import LINE_BYTES


def sample_of(prediction: Prediction, plan: Plan, time_s: float) -> Sample:
    """What counters would read under the plan, if the estimate were exact. It has no IPC."""
    bypassing = {workload.name for workload in plan.workloads if not workload.ddio}
    hits_per_s = writes_per_s = 0.0
    for workload in prediction.workloads:
        if workload.pcie_any_write_hit and plan.ddio_mask and workload.name not in bypassing:
            lines_per_s = workload.pcie_write_bytes_per_s / LINE_BYTES
            writes_per_s += lines_per_s
            hits_per_s += lines_per_s * workload.pcie_any_write_hit.estimate
    return Sample(
        time_s=time_s,
        workloads={
            workload.name: TenantSample(
                l2_miss=workload.l2_miss.estimate if workload.l2_miss else None,
                llc_miss=workload.llc_miss.estimate if workload.llc_miss else None,
                llc_references_per_s=workload.llc_references_per_s,
                io_bytes_per_s=workload.pcie_write_bytes_per_s,
            )
            for workload in prediction.workloads
        },
        ddio_hits_per_s=hits_per_s,
        ddio_misses_per_s=writes_per_s - hits_per_s,
        memory_bytes_per_s=(
            prediction.memory_read_bytes_per_s.estimate
            + prediction.memory_write_bytes_per_s.estimate
        ),
    )
