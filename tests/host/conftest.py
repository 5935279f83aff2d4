import pytest

from tests.host.fake_xeon import build_xeon, mount_resctrl


@pytest.fixture
def bare(tmp_path):
    """A Skylake host booted without rdt=l3cat."""
    return build_xeon(tmp_path / "root")


@pytest.fixture
def root(bare):
    return mount_resctrl(bare)
