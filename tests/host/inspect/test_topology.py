import pytest

from dcamodel.base.errors import InputError
from dcamodel.host.inspect.topology import Cache, read_topology
from tests.host.fake_xeon import put


def test_sockets_cache_domains_and_slices(bare):
    for index in range(3):
        put(bare / f"sys/devices/uncore_cha_{index}/type", index)
    topology = read_topology(bare)
    assert (topology.family, topology.model, topology.stepping) == (6, 0x55, 4)
    assert topology.sockets == {0: (0, 1, 2, 3), 1: (4, 5, 6, 7)}
    assert topology.llc_domains == {0: (0, 1, 2, 3), 2: (4, 5, 6, 7)}
    assert (topology.llc, topology.llc_slices) == (Cache(36864, 11), 3)


def test_what_the_kernel_does_not_report_is_none(tmp_path):
    put(tmp_path / "proc/cpuinfo", "processor\t: 0\nBogoMIPS\t: 50.00\n")
    topology = read_topology(tmp_path)
    assert topology.cpus == {0}
    assert (topology.model, topology.llc, topology.l2, topology.llc_slices) == (None,) * 4


def test_a_folder_that_is_no_host_is_named(tmp_path):
    with pytest.raises(InputError, match="proc/cpuinfo: No such file"):
        read_topology(tmp_path)
