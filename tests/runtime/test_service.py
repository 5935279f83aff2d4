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
from types import SimpleNamespace

import pytest

import dcamodel
from dcamodel.base.errors import InputError
from dcamodel.base.signals import handled
from dcamodel.host import bandwidth, counters, kernel
from dcamodel.host.change import records
from dcamodel.host.change.changes import apply
from dcamodel.runtime import health
from dcamodel.runtime.running import run
from dcamodel.runtime.sources.live import Live
from tests.host import fake_xeon as fake
from tests.host.fake_nic import install_nic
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
    with records.locked(host):
        records.beat(host, 7, "stable", [], patience_s=-1)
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
        originals = records.read_originals(host)
        damage(host.root / records.JOURNAL)
        if not at_once:
            yield said(warnings, "written again from memory")
            assert records.read_originals(host) == originals != []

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


def test_perf_stays_off_the_workloads_cpus_where_it_can(root, tools):
    assert "--no-affinity" not in counters.choose_tools(FakeHost(root)).commands(1)[0]
    (tools / "new").touch()
    assert "--no-affinity" in counters.choose_tools(FakeHost(root)).commands(1)[0]


def test_counters_are_recorded_on_a_xeon_that_cannot_be_set(root):
    cpuinfo = (root / "proc/cpuinfo").read_text()
    (root / "proc/cpuinfo").write_text(cpuinfo.replace("model\t: 85", "model\t: 175"))
    assert "unc_cha_tor_inserts.io_miss_itom" in counters.counter_commands(root)[0]
    (root / "proc/cpuinfo").write_text(cpuinfo.replace("model\t: 85", "model\t: 45"))
    with pytest.raises(InputError, match="knows no DDIO events"):
        counters.counter_commands(root)


def test_dropped_packets_are_in_the_metrics_and_bring_the_last_plan_back(
    root, file, tools, tmp_path, monkeypatch
):
    install_nic(root, tools, monkeypatch)
    (tools / "lossy").symlink_to(root / "sys/fs/resctrl/dcamodel-router")
    metrics = tmp_path / "dcamodel.prom"

    def script(warnings):
        yield lambda decision: decision.state == "returned"
        assert series(metrics)['workload_drop_ratio{workload="router"}'] == pytest.approx(
            0.05, 0.02
        )
        assert "router's dropped packets rose from 0.00% to 5.0" in warnings[-1]
        yield lambda decision: decision.at_rest
        assert FakeHost(root).groups()[1:] == []

    live_run(root, file, script, metrics=metrics)


OTHER_SOCKET = (
    SCENARIO.partition('6140"')[2].replace('"router"', '"r1"').replace('"backup"', '"b1"')
)
OTHER_SOCKET = re.sub("device.*", "", OTHER_SOCKET).replace("0-0", "4-4").replace("1-1", "5-5")


def test_each_socket_has_a_planner_and_a_guard_of_its_own(root, file, tools, tmp_path):
    file.write_text(SCENARIO + OTHER_SOCKET)
    start, host, metrics = snapshot(root), FakeHost(root), tmp_path / "dcamodel.prom"
    (tools / "harm").symlink_to(host.mount / "dcamodel-router")

    def script(_):
        yield lambda decision: decision.step == 0
        assert host.masks("dcamodel-backup") == {("L3", 0): 0x01F, ("L3", 2): 0x7FF}
        yield lambda decision: decision.state == "returned+static"
        assert sorted(group.name for group in host.groups()[1:]) == ["dcamodel-b1", "dcamodel-r1"]
        assert host.masks("dcamodel-b1") == {("L3", 0): 0x7FF, ("L3", 2): 0x01F}
        assert series(metrics)["returns_total"] == 1

    result = live_run(root, file, script, metrics=metrics, log=tmp_path / "log")
    assert result.after.workloads["b1"].llc_miss == pytest.approx(0.9, abs=0.01)
    assert snapshot(root) == start


def test_a4_reads_each_sockets_own_ddio_counters(root, file, tools, tmp_path):
    file.write_text(SCENARIO + OTHER_SOCKET)
    perf, metrics = tools / "perf", tmp_path / "dcamodel.prom"
    both = 'rows += [(4, event, 5e6) for event in sys.argv if "tor" in event]\n    for cpu, event,'
    perf.write_text(perf.read_text().replace("for cpu, event,", both))

    def script(_):
        yield lambda decision: decision.at_rest and decision.sample
        found = series(metrics)
        assert found['ddio_misses_per_second{socket="0"}'] == pytest.approx(4e8, rel=0.01)
        assert found['ddio_misses_per_second{socket="1"}'] == pytest.approx(1e7, rel=0.01)

    plan = live_run(root, file, script, "a4", metrics=metrics).plan
    assert [(w.name, w.socket) for w in plan.workloads if not w.ddio] == [("backup", 0)]


@pytest.mark.parametrize("cpus", ["6-7", ""], ids=["to the other socket", "unpinned"])
def test_a_workload_that_leaves_its_mask_fails_the_health_check(root, file, cli, tmp_path, cpus):
    file.write_text(SCENARIO.replace('cores = "1-1"', 'cores = 1\ncgroup = "backup.slice"'))
    fake.add_cgroup(root, "backup.slice", cpus="1")
    metrics = tmp_path / "dcamodel.prom"

    def script(warnings):
        yield has_sample
        fake.add_cgroup(root, "backup.slice", cpus=cpus)
        yield said(warnings, "drift: backup left its mask's CPUs")
        yield lambda decision: has_sample(decision) and "backup" not in decision.sample.workloads
        assert cli("status", "--health", "--root", root).status == 1
        assert series(metrics)["healthy"] == 0 < series(metrics)["drifted_settings"]
        fake.add_cgroup(root, "backup.slice", cpus="1")
        yield said(warnings, "the drift is gone")

    live_run(root, file, script, metrics=metrics)


def test_a_lost_state_folder_lets_no_second_writer_in(root, file, monkeypatch):
    monkeypatch.setattr(kernel, "LOCK_PATIENCE_S", 0.01)

    def script(_):
        yield lambda _: True
        shutil.rmtree(root / records.FOLDER)
        with pytest.raises(InputError, match="another dcamodel is changing this host"):
            apply(plan(cache()), yes=True, root=FakeHost(root))
        assert not records.is_unlocked(FakeHost(root))

    live_run(root, file, script)


def test_a_bandwidth_limit_is_settled_by_the_groups_counts(root, file, tmp_path, monkeypatch):
    """Its cores move 0.5 GB/s for each point, nearly twice what the first guess expects."""
    file.write_text(SCENARIO + LAUNCHED + 'bandwidth_limit = "16 GB/s"')
    host, metrics = FakeHost(root), tmp_path / "dcamodel.prom"
    clock = SimpleNamespace(now_s=0.0, moved=0)
    monkeypatch.setattr(bandwidth, "time", SimpleNamespace(monotonic=lambda: clock.now_s))

    def run_until(last_step):
        def tick(decision):
            clock.now_s += 1
            clock.moved += 500_000_000 * host.throttles("dcamodel-cache")[0]
            fake.put(host.mount / "dcamodel-cache/mon_data/mon_L3_00/mbm_total_bytes", clock.moved)
            return decision.step == last_step

        return tick

    def script(_):
        yield run_until(0)
        assert host.throttles("dcamodel-cache")[0] == 50
        yield run_until(health.REPORT_STEPS)
        assert series(metrics)['workload_bandwidth_percent{workload="cache"}'] == 30
        assert series(metrics)['workload_memory_bytes_per_second{workload="cache"}'] == 15e9

    result = live_run(root, file, script, "default", metrics=metrics)
    assert result.to_dict()["workloads"][2]["bandwidth_percent"] == 30 and not result.problems


def test_the_models_planner_runs_live(root, file, tools, cli, tmp_path):
    """The fake counters are not what the model expects, so it refits and then falls back."""
    start, log = snapshot(root), tmp_path / "log"
    flags = "--planner", "model", "--interval", "30ms", "--steps", 14, "--log", log
    outcome = cli("run", file, "--live", "--yes", "--root", root, *flags)
    decisions = [json.loads(line) for line in log.read_text().splitlines()]
    planned = cli("plan", file, "--planner", "model", "--json").json
    assert [w["cat_mask"] for w in decisions[0]["plan"]["workloads"]] == [
        w["cat_mask"] for w in planned["workloads"]
    ]
    assert any("where the model has" in decision["reason"] for decision in decisions)
    assert outcome.status == 0 and "The host is restored." in outcome.said
    assert snapshot(root) == start


def test_the_units_command_runs_two_sockets(root, file, cli):
    file.write_text(SCENARIO + OTHER_SOCKET.replace("cores =", "socket = 1\ncores ="))
    start, flags = snapshot(root), ("--from-model", "--interval", "30ms", "--steps", 4, "--json")
    outcome = cli("run", file, "--live", "--yes", "--root", root, *flags)
    first = json.loads(outcome.out.splitlines()[0])["plan"]["workloads"]
    planned = cli("plan", file, "--json").json["workloads"]
    assert [(w["socket"], w["cat_mask"]) for w in first] == [
        (w["socket"], w["cat_mask"]) for w in planned
    ]
    assert outcome.status == 0 and snapshot(root) == start
