import dataclasses

import pytest

from dcamodel import InputError
from dcamodel.host.inspect.topology import read_topology
from dcamodel.host.parts import require_known_cpu
from dcamodel.spec.machine.generations import generation_of_cpuid


@pytest.mark.parametrize("model", [0x2D, 0x3E, 0x56, 0x6C, 0xAE, 0xAF])
def test_knowing_a_generation_permits_no_write_to_it(bare, model):
    assert generation_of_cpuid(model, 0)
    with pytest.raises(InputError, match="not on the allow-list"):
        require_known_cpu(dataclasses.replace(read_topology(bare), model=model))
