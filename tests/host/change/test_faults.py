"""Drift, signals, a read-only disk and output that fails, around `apply` and `restore`."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dcamodel.base.errors import InputError
from dcamodel.cli import host_options
from dcamodel.cli.reading.doctor import UNITS
from dcamodel.host.change import records
from dcamodel.host.change.changes import apply, restore
from dcamodel.spec.plan import Plan
from tests.host import fake_xeon as fake
from tests.host.fake_xeon import FakeHost, ddio_mask, port_byte, snapshot
from tests.host.plans import FIRST, SECOND, cache, plan, router

RELEASED = Path(__file__).parents[2] / "released/host"


@pytest.fixture
def host(root, monkeypatch):
    monkeypatch.setattr(host_options, "open_host", FakeHost)
    return FakeHost(root)


def poke_msr(root, mask):
    fake.poke(root / "dev/cpu/0/msr", fake.MSR_OFFSET, mask.to_bytes(8, "little"))


def poke_port(root, port, byte):
    fake.poke(fake.function_folder(root, port) / "config", fake.PORT_OFFSET, byte)


@pytest.mark.parametrize(
    ("meddle", "report"),
    [
        (
            lambda host: poke_msr(host.root, 0x600),
            "socket 0: the plan set the DDIO mask 0x700, but the host has the DDIO mask 0x600",
        ),
        (lambda host: poke_port(host.root, fake.SSD_PORT, b"\x91"), "but the host has DDIO on"),
        (lambda host: poke_port(host.root, fake.NIC_PORT, b"\x11"), "but the host has DDIO off"),
        (lambda host: host.remove_folder(host.mount / "dcamodel-cache"), "has no such group"),
        (
            lambda host: host.write_text(host.mount / "dcamodel-cache/schemata", "L3:0=3\n"),
            "set L3:0=1ff for CPUs 2-3, but the host has L3:0=3;",
        ),
        (lambda host: fake.add_foreign_group(host.root, "theirs", cpus="3"), "7ff for CPUs 2"),
        (
            lambda host: (host.root / records.JOURNAL).unlink(),
            "dcamodel-backup is not in the journal",
        ),
    ],
)
def test_status_and_doctor_report_drift(cli, host, meddle, report):
    apply(FIRST, yes=True, root=host)
    assert cli("status", "--root", host.root).status == 0
    meddle(host)
    status, doctor = (
        cli(command, "--root", host.root, "--json") for command in ("status", "doctor")
    )
    assert status.status == doctor.status == 1 and report in status.json["drift"][0]
    assert [check["topic"] for check in doctor.json["checks"] if not check["ok"]] == ["drift"]
    assert cli("status", "--root", host.root).out.startswith("Drift: ")


def test_drift_follows_the_latest_plans_and_ends_with_a_restore(host):
    for wanted in (FIRST, SECOND, plan(ddio_mask=0x7C0)):
        apply(wanted, yes=True, root=host)
        assert records.find_drift(host) == []
    for cpu in (0, 4):
        fake.poke(host.root / f"dev/cpu/{cpu}/msr", fake.MSR_OFFSET, b"\x00\x07")
    host.remove_folder(host.mount / "dcamodel-batch")
    assert len(records.find_drift(host)) == 3
    assert apply(plan(ddio_mask=0x700), yes=True, root=host).writes == []
    assert len(records.find_drift(host)) == 1
    restore(yes=True, root=host)
    assert records.find_drift(host) == []
    assert [path.name for path in (host.root / records.FOLDER).iterdir()] == ["lock"]


def test_a_plan_from_before_a_reboot_has_not_drifted(host):
    apply(plan(ddio_mask=0x700), yes=True, root=host)
    poke_msr(host.root, 0x600)
    fake.put(host.root / "proc/sys/kernel/random/boot_id", "second-boot")
    assert records.find_drift(host) == []


def fail_to_record(monkeypatch):
    def refuse(*_):
        raise InputError("applied.json: No space left on device")

    monkeypatch.setattr(records, "record_applied", refuse)


def test_a_rollback_returns_a_cgroups_threads_to_their_group(host, monkeypatch):
    fake.add_cgroup(host.root, "batch", threads=[71, 72])
    apply(plan(cache(cpus=None, cgroup="batch")), yes=True, root=host)
    fail_to_record(monkeypatch)
    with pytest.raises(InputError, match="every change was rolled back"):
        apply(plan(router()), yes=True, root=host)
    assert host.threads("dcamodel-cache") == {71, 72}


def test_the_journal_keeps_a_first_value_while_a_rollback_may_follow(host, monkeypatch):
    """The second plan returns the ways to their first value, and is rolled back only in part."""
    start = snapshot(host.root)
    apply(plan(ddio_mask=0x700), yes=True, root=host)
    fail_to_record(monkeypatch)
    with pytest.raises(InputError, match="rolling back failed"):
        apply(plan(), yes=True, root=FakeHost(host.root, lambda write: write == 3))
    restore(yes=True, root=host)
    assert snapshot(host.root) == start


def in_child(action):
    """The exit status of a process that does this."""
    if not (child := os.fork()):
        signal.signal(signal.SIGINT, signal.default_int_handler)  # the tests may run ignoring them
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        try:
            action()
        except KeyboardInterrupt:
            os._exit(130)
        finally:
            os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def signalled_at(root, write, number):
    return FakeHost(root, lambda count: count == write and signal.raise_signal(number))


@pytest.mark.parametrize("write", [0, 4, 7])
@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -15), (signal.SIGHUP, -1)]
)
def test_a_signal_rolls_an_apply_back_and_says_so(root, tmp_path, write, number, status):
    start, said, host = snapshot(root), tmp_path / "said", signalled_at(root, write, number)
    assert in_child(lambda: apply(FIRST, yes=True, root=host, on_signal=said.write_text)) == status
    assert said.read_text() == f"stopped by {number.name}; every change was rolled back"
    assert snapshot(root) == start and not (host.root / records.JOURNAL).exists()


def test_under_nohup_a_hangup_does_not_stop_an_apply(root):
    def under_nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        apply(FIRST, yes=True, root=signalled_at(root, 1, signal.SIGHUP))

    assert in_child(under_nohup) == 0 and FakeHost(root).cpus("dcamodel-cache") == {2, 3}


def test_a_signal_waits_for_a_restore(host):
    start = snapshot(host.root)
    apply(FIRST, yes=True, root=host)
    hit = signalled_at(host.root, 0, signal.SIGTERM)
    assert in_child(lambda: restore(yes=True, root=hit)) == -signal.SIGTERM
    assert snapshot(host.root) == start


@pytest.mark.parametrize("has_lock", [True, False])
def test_restore_needs_no_writable_disk(host, monkeypatch, has_lock):
    def read_only(call):
        def refusing(path, flags=os.O_WRONLY, *rest, **keys):
            if records.FOLDER in str(path) and flags & (os.O_WRONLY | os.O_CREAT):
                raise OSError(errno.EROFS, "Read-only file system")
            return call(path, flags, *rest, **keys)

        return refusing

    start = snapshot(host.root)
    apply(FIRST, yes=True, root=host)
    if not has_lock:
        (host.root / records.FOLDER / "lock").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", read_only(os.open))
        patch.setattr(Path, "unlink", read_only(Path.unlink))
        assert "Read-only file system, so it stays" in restore(yes=True, root=host).warnings[0]
    assert snapshot(host.root) == start


def test_restore_does_not_claim_what_changed_again(host):
    apply(plan(ddio_mask=0x700), yes=True, root=host)
    meddled = FakeHost(host.root, lambda count: count == 1 and meddle())

    def meddle():
        fake.poke(host.root / "dev/cpu/4/msr", fake.MSR_OFFSET, b"\x80\x07")

    with pytest.raises(InputError, match="socket 1 changed again"):
        restore(yes=True, root=meddled)


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
def test_an_apply_whose_output_fails_says_that_the_plan_is_set(bare, redirection):
    command = [sys.executable, "-m", "dcamodel", "apply", "-", "--yes", "--root", bare]
    done = subprocess.run(
        ["sh", "-c", f'"$@" {redirection}', "sh", *command],
        cwd=Path(__file__).parents[3],
        input='{"ddio_mask": "0x700"}',
        capture_output=True,
        text=True,
    )
    assert (done.returncode, ddio_mask(bare)) == (0, 0x700)
    assert done.stderr.startswith("dcamodel: the plan is set, but")


def test_doctor_does_not_judge_another_root_by_this_machines_programs(cli, host, monkeypatch):
    monkeypatch.setenv("PATH", "")
    outcome = cli("doctor", "--root", host.root)
    assert outcome.status == 0 and "not judged" in outcome.out


@pytest.mark.parametrize("name", UNITS)
def test_the_units_run_this_installation_in_a_sandbox(cli, tmp_path, name):
    text = cli("doctor", "--unit", name).out
    assert f"ExecStart={sys.executable} -m dcamodel" in text and "/opt/dcamodel/bin" not in text
    assert {"ProtectSystem=strict", "NoNewPrivileges=yes"} <= set(text.splitlines())
    assert "ProtectKernelTunables" not in text  # it would make resctrl read-only
    if shutil.which("systemd-analyze"):
        fake.put(unit := tmp_path / UNITS[name], text)
        done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
        assert UNITS[name] not in done.stderr


def test_the_first_releases_plan_and_journal_still_serve(tmp_path):
    host = FakeHost(fake.mount_resctrl(fake.build_xeon(tmp_path, cores=16)))
    start = snapshot(host.root)
    assert apply(RELEASED / "plan.json", yes=True, root=host).warnings == []
    assert (port_byte(host.root), host.cpus("dcamodel-xmem1")) == (0x11, {8, 9})
    (host.root / records.APPLIED).unlink()
    shutil.copy(RELEASED / "journal.json", host.root / records.JOURNAL)
    assert records.find_drift(host) == []
    poke_port(host.root, fake.SSD_PORT, b"\x91")
    assert "is back as it was before the plan: DDIO on" in records.find_drift(host)[0]
    restore(yes=True, root=host)
    assert snapshot(host.root) == start


def test_the_first_releases_log_has_plans_that_still_open():
    for line in (RELEASED / "decisions.jsonl").read_text().splitlines():
        old = json.loads(line)["plan"]
        new = Plan.from_dict(old).to_dict()
        assert all(
            a.items() <= b.items() for a, b in zip(old["workloads"], new["workloads"], strict=True)
        )


def test_the_metrics_outlast_the_controllers_unit(cli):
    assert "RuntimeDirectoryPreserve=yes" in cli("doctor", "--unit", "controller").out.splitlines()


def test_a_cgroup_that_loses_its_cpuset_has_left_its_mask(host):
    fake.add_cgroup(host.root, "kv", cpus="2-3")
    apply(plan(cache(cpus=None, cgroup="kv")), yes=True, root=host)
    assert records.find_drift(host) == []
    fake.add_cgroup(host.root, "kv")
    assert "its cgroup now has no cpuset" in records.find_drift(host)[0]
