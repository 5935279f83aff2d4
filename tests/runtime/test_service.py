"""The live loop as a service, on the fake host: each fault, and what is said of it."""

import fcntl
import json
import os
import re
import shutil
import signal
import socket
import struct
import termios
import time

import pytest

import dcamodel
from dcamodel.base.errors import InputError
from dcamodel.base.signals import handled
from dcamodel.host import counters, service
from dcamodel.host.change import journal
from dcamodel.host.change.changes import apply
from dcamodel.runtime import health
from dcamodel.runtime.running import run
from dcamodel.runtime.sources.live import Live
from tests.host import fake_xeon as fake
from tests.host.fake_xeon import FakeHost, snapshot
from tests.host.plans import cache, plan
from tests.runtime.hosts import INTERVAL_S, LAUNCHED, PATIENCE, SCENARIO, command

pytestmark = pytest.mark.usefixtures("tools")


def live_run(root, file, script, planner="isolate", **keys):
    """`script` is a generator, given the warnings so far. It yields conditions on a decision."""
    warnings = []
    conditions = script(warnings)
    waiting = [next(conditions)]

    def on_decision(decision):
        if waiting[0] and waiting[0](decision):
            waiting[0] = next(conditions, None)

    result = run(
        dcamodel.load(file),
        planner,
        live=Live(yes=True, root=FakeHost(root)),
        interval=INTERVAL_S,
        steps=PATIENCE // 4,
        on_decision=on_decision,
        on_warning=warnings.append,
        stopping=lambda: waiting[0] is None,
        **keys,
    )
    assert waiting[0] is None, "the script did not finish"
    return result


def said(warnings, text):
    return lambda _: any(text in warning for warning in warnings)


def has_sample(decision):
    return decision.sample and decision.sample.workloads


def series(path):
    rows = (line.rsplit(" ", 1) for line in path.read_text().splitlines() if line[0] != "#")
    return {name.removeprefix("dcamodel_"): float(value) for name, value in rows}


@pytest.fixture
def notices(root, monkeypatch):
    """A call returns what a stand-in for systemd has been told since the last."""
    name = f"dcamodel-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"\0{name}")
        listener.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")

        def drained():
            lines = []
            while True:
                try:
                    lines += listener.recv(4096).decode().splitlines()
                except BlockingIOError:
                    return lines

        yield drained


@pytest.mark.parametrize(("fault", "cause"), [("stall", "no sample"), ("zero", "read zero")])
def test_dead_counters_fail_the_health_check_and_starve_the_watchdog(
    root, file, tools, cli, tmp_path, monkeypatch, notices, fault, cause
):
    monkeypatch.setattr(health, "LEAST_SILENCE_S", 0.3)
    metrics, check = tmp_path / "dcamodel.prom", ("status", "--health", "--root", root)

    def script(warnings):
        yield lambda decision: decision.step == 0
        assert {"READY=1", "WATCHDOG=1"} <= set(notices())
        yield has_sample
        assert cli(*check).status == 0 and series(metrics)["healthy"] == 1
        warnings.clear()
        (tools / fault).touch()
        yield said(warnings, "silent or dead")
        outcome = cli(*check)
        assert outcome.status == 1 and cause in outcome.out and series(metrics)["healthy"] == 0
        assert "GAP  controller" in cli("doctor", "--root", root).out
        notices()
        yield lambda _: True
        assert [line[:7] for line in notices()] == ["STATUS="]
        (tools / fault).unlink()
        yield lambda decision: notices().count("WATCHDOG=1")
        assert "the counters are back" in warnings and cli(*check).status == 0

    assert live_run(root, file, script, metrics=metrics).problems == ()
    assert "STOPPING=1" in notices() and series(metrics)["running"] == 0
    assert "no controller is running" in cli(*check).out and cli(*check).status == 1


def test_a_run_whose_counters_never_lived_exits_1(root, file, tools, cli, monkeypatch):
    for module in (health, dcamodel.runtime.sources.live):
        monkeypatch.setattr(module, "LEAST_SILENCE_S", 0)
    (tools / "zero").touch()
    outcome = cli("run", file, "--live", "--root", root, "--interval", "30ms", "--steps", 6)
    assert outcome.status == 1 and "It is unhealthy: the counters are silent" in outcome.out


def test_a_stuck_or_killed_controller_fails_the_health_check(root, cli):
    host = FakeHost(root)
    with journal.locked(host):
        service.beat(host, 7, "stable", [], patience_s=-1)
        assert "is stuck after step 7" in cli("status", "--root", root).out
    outcome = cli("status", "--root", root)
    assert outcome.status == 1 and "died without restoring" in outcome.out
    cli("restore", "--root", root, "--yes")
    assert cli("status", "--root", root).status == 0


def test_the_metrics_have_the_plan_and_the_figures(root, file, tmp_path):
    file.write_text(SCENARIO.replace('"router"', "'r\"x\\'"))
    metrics = tmp_path / "dcamodel.prom"

    def script(_):
        yield lambda decision: has_sample(decision) and decision.step % health.REPORT_STEPS == 0
        found = series(metrics)
        assert found[r'workload_llc_miss_ratio{workload="r\"x\\"}'] == pytest.approx(0.1, abs=0.01)
        assert found['workload_ways{workload="backup"}'] == 5 and found["ddio_ways"] == 2
        assert found['state{state="static"}'] == found["plan_changes_total"] == 1
        typed = re.findall(r"^# TYPE dcamodel_(\w+) (?:gauge|counter)$", metrics.read_text(), re.M)
        assert sorted(typed) == sorted({name.partition("{")[0] for name in found})

    live_run(root, file, script, metrics=metrics)


def test_metrics_that_cannot_be_written_do_not_end_the_run(root, file, tmp_path):
    (folder := tmp_path / "metrics").mkdir()

    def script(warnings):
        yield has_sample
        shutil.rmtree(folder)
        yield lambda decision: decision.step > 2 * health.REPORT_STEPS

    result = live_run(root, file, script, metrics=folder / "dcamodel.prom")
    assert sum("the metrics cannot be written" in each for each in result.warnings) == 1


def test_a_run_reports_drift_and_a_reload_mends_it(root, file, cli):
    host, reloads = FakeHost(root), []

    def script(warnings):
        yield has_sample
        host.write_text(host.mount / "dcamodel-backup/schemata", "L3:0=7ff\n")
        yield said(warnings, "drift: group dcamodel-backup: the plan set L3:0=1f")
        assert cli("status", "--health", "--root", root).status == 1
        reloads.append(dcamodel.load(file))
        yield said(warnings, "the drift is gone")

    live_run(root, file, script, reread=lambda: reloads.pop() if reloads else None)


def test_measured_harm_brings_back_the_plan_that_was_in_force(root, file, tools):
    file.write_text(SCENARIO + LAUNCHED)
    host = FakeHost(root)
    apply(plan(cache(0x0F0)), yes=True, root=host)
    (tools / "harm").symlink_to(host.mount / "dcamodel-router")

    def script(warnings):
        yield lambda decision: decision.state == "returned" and decision.at_rest
        assert "router's LLC misses rose from 10% to 50%: back to the last good plan" in warnings
        assert [group.name for group in host.groups()[1:]] == ["dcamodel-cache"]
        assert host.masks("dcamodel-cache")["L3", 0] == 0x0F0

    live_run(root, file, script)


def test_a_run_ends_with_figures_from_before_its_first_plan_and_after(root, file, tools):
    (tools / "harm").symlink_to(root / "sys/fs/resctrl/dcamodel-router")

    def script(_):
        yield has_sample

    result = live_run(root, file, script)
    assert re.search(r"router +LLC misses +10\.\d% +50\.\d%", str(result))
    assert str(result).endswith("The host is restored.")


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_text(""),
        lambda p: shutil.rmtree(p.parent),
    ],
)
def test_a_lost_journal_is_restored_from_memory(root, file, damage, at_once):
    start, host = snapshot(root), FakeHost(root)

    def script(warnings):
        yield lambda _: True
        originals = journal.read_originals(host)
        damage(journal.path_of(host))
        if not at_once:
            yield said(warnings, "written again from memory")
            assert journal.read_originals(host) == originals != []

    assert live_run(root, file, script).restored and snapshot(root) == start


def test_restored_is_not_said_when_a_write_is_lost(root, file, monkeypatch):
    def script(_):
        yield lambda _: True
        monkeypatch.setattr(FakeHost, "remove_folder", lambda *_: None)

    with pytest.raises(InputError, match=r"does not read back.*the journal is kept"):
        live_run(root, file, script)


@pytest.mark.parametrize("flags", [(), ("--log", "/dev/stdout")])
def test_a_signal_ends_a_run_whose_output_is_blocked(root, file, flags):
    start = snapshot(root)
    with command(root, file, *flags) as (process, _):
        fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 4096)
        held, deadline_s = [0], time.monotonic() + 60
        while not (held[-1] > 2048 and len(set(held[-4:])) == 1) and time.monotonic() < deadline_s:
            time.sleep(0.1)
            held += struct.unpack("i", fcntl.ioctl(process.stdout, termios.FIONREAD, bytes(4)))
        assert snapshot(root) != start
        process.send_signal(signal.SIGTERM)
        process.wait(timeout=60)
        assert "The host is restored." in process.stderr.read()
    assert snapshot(root) == start


def test_from_python_a_signal_acts_once_the_host_is_restored(root, file):
    start, live = snapshot(root), Live(yes=True, root=FakeHost(root))

    def interrupt(_):
        assert snapshot(root) == start
        raise KeyboardInterrupt

    with handled([signal.SIGTERM], interrupt), pytest.raises(KeyboardInterrupt):
        run(
            dcamodel.load(file),
            live=live,
            interval=INTERVAL_S,
            on_decision=lambda _: signal.raise_signal(signal.SIGTERM),
            steps=20,
        )


def test_a_workload_named_by_cgroup_is_followed_to_other_cpus(root, file):
    file.write_text(SCENARIO.replace('cores = "1-1"', 'cores = 1\ncgroup = "backup.slice"'))
    folder, host = fake.add_cgroup(root, "backup.slice", cpus="1"), FakeHost(root)

    def misses_are(miss):
        return lambda d: has_sample(d) and abs(d.sample.workloads["backup"].llc_miss - miss) < 0.02

    def script(warnings):
        yield misses_are(0.9)
        assert host.cpus("dcamodel-backup") == {1}
        shutil.rmtree(folder)
        yield said(warnings, "drift: workload 'backup': cgroup: 'backup.slice' is not in")
        fake.add_cgroup(root, "backup.slice", cpus="2-3")
        yield misses_are(0.1)
        assert host.cpus("dcamodel-backup") == {2, 3}

    live_run(root, file, script)


def test_the_new_threads_of_a_cgroup_are_taken_in(root, file):
    file.write_text(SCENARIO.replace('cores = "1-1"', 'cores = "1-1"\ncgroup = "backup.slice"'))
    fake.add_cgroup(root, "backup.slice", threads=[71])

    def script(_):
        yield has_sample
        fake.add_cgroup(root, "backup.slice", threads=[71, 72])
        yield lambda _: FakeHost(root).threads("dcamodel-backup") == {71, 72}

    assert live_run(root, file, script).problems == ()


def test_the_log_is_bounded_and_keeps_the_latest_steps_whole(root, file, tmp_path):
    def script(_):
        yield lambda decision: decision.step == 20

    live_run(root, file, script, log=(log := tmp_path / "log"), log_limit="4KiB")
    files = sorted(tmp_path.glob("log*"), reverse=True)
    assert files == [tmp_path / "log.1", log] and all(f.stat().st_size <= 4096 for f in files)
    steps = [json.loads(line)["step"] for each in files for line in each.read_text().splitlines()]
    assert steps == list(range(steps[0], 21)) and steps[0] > 0


def test_each_sub_numa_nodes_uncore_counts_for_its_socket(root, file, tools):
    perf = tools / "perf"
    perf.write_text(
        perf.read_text()
        .replace("rows += [(0,", "rows += [(node,")
        .replace('if "tor" in event]', 'if "tor" in event for node in (0, 2, 4, 6)]')
    )

    def script(_):
        yield has_sample

    after = live_run(root, file, script, "a4").after
    assert after.ddio_misses_per_s == pytest.approx(2 * 4e8, rel=0.01)


def test_the_recipes_count_stores_and_only_devices_writes(tmp_path):
    root = fake.build_xeon(tmp_path / "broadwell", "broadwell")
    fake.put(root / "sys/devices/uncore_cbox_0/type", 20)
    events = counters.choose_tools(FakeHost(root)).perf_events
    assert sum("filter_tid=0x3e,tid_en=1" in event for event in events) == 2
    assert "cpu/event=0x2e,umask=0x41,name=longest_lat_cache.miss/" in events
    assert "umask=0x80,name=mem_load_retired.l2_miss" in counters.core_events(0xAF)[-1]
