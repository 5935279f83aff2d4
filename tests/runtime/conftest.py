import pytest

from dcamodel.cli import host_options
from tests.host import fake_xeon as fake
from tests.host.fake_xeon import FakeHost
from tests.runtime.fake_tools import install_tools
from tests.runtime.hosts import SCENARIO


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(host_options, "open_host", FakeHost)
    monkeypatch.delenv("NOTIFY_SOCKET", raising=False)
    return fake.mount_resctrl(fake.build_xeon(tmp_path / "root"))


@pytest.fixture
def tools(tmp_path, monkeypatch):
    return install_tools(tmp_path / "bin", monkeypatch)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "mix.toml").write_text(SCENARIO)
    return tmp_path / "mix.toml"
