import errno
import fcntl
import json
import os
import signal

import pytest

from dcamodel.base.errors import InputError
from dcamodel.host import kernel
from dcamodel.host.change import changes, records
from dcamodel.host.change.checks import Permissions
from tests.host import fake_xeon as fake
from tests.host.fake_xeon import FakeHost, ddio_mask, port_byte, snapshot
from tests.host.plans import FIRST, SECOND, backup, cache, plan, router

FIRST_WRITES, SECOND_WRITES, RESTORE_WRITES = 8, 8, 4
EVERY_WRITE = [(None, FIRST, number) for number in range(FIRST_WRITES)] + [
    (FIRST, SECOND, number) for number in range(SECOND_WRITES)
]


def apply(root, wanted, before_write=lambda number: False, **permissions):
    return changes.apply(wanted, yes=True, root=FakeHost(root, before_write), **permissions)


def restore(root, before_write=lambda number: False):
    return changes.restore(yes=True, root=FakeHost(root, before_write))


def failing_at(*numbers):
    def before_write(number):
        if number in numbers:
            raise OSError(errno.EIO, "Input/output error")

    return before_write


def dying_at(fatal):
    return lambda number: number == fatal and os.kill(os.getpid(), signal.SIGKILL)


def edited(**original):
    """A journal as repaired by hand, without its checksum."""
    return {"format_version": 1, "boot_id": "first-boot", "originals": [original]}


def run_until_killed(action):
    child = os.fork()
    if not child:
        try:
            action()
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL


def test_apply_sets_masks_members_ways_and_port(root):
    assert len(apply(root, FIRST).writes) == FIRST_WRITES
    host = FakeHost(root)
    assert host.masks("dcamodel-backup") == {("L3", 0): 0x004, ("L3", 2): 0x7FF}
    assert host.cpus("dcamodel-cache") == {2, 3}
    assert host.cpus(".") == {0, 4, 5, 6, 7}  # a workload with every way needs no class
    assert (ddio_mask(root, cpu=0), ddio_mask(root, cpu=4)) == (0x700, 0x600)
    assert (port_byte(root), port_byte(root, fake.NIC_PORT)) == (0x11, 0x91)
    assert apply(root, FIRST).writes == []


def test_a_later_plan_undoes_what_it_no_longer_needs(root):
    apply(root, FIRST)
    assert len(apply(root, SECOND).writes) == SECOND_WRITES
    host = FakeHost(root)
    assert {group.name for group in host.groups()[1:]} == {"dcamodel-cache", "dcamodel-batch"}
    assert (host.cpus("dcamodel-cache"), host.cpus("dcamodel-batch")) == ({1, 2}, {3})
    assert port_byte(root) == 0x91


def test_a_plan_without_workloads_changes_only_the_ways(root):
    apply(root, FIRST)
    apply(root, plan(ddio_mask=0x7C0), sockets=(1,))
    assert (ddio_mask(root, cpu=0), ddio_mask(root, cpu=4)) == (0x700, 0x7C0)
    assert port_byte(root) == 0x11 and FakeHost(root).cpus("dcamodel-cache") == {2, 3}


def test_a_dry_run_lists_the_same_writes_and_touches_nothing(root):
    start = snapshot(root, with_journal=True)
    listed = changes.preview_plan(FakeHost(root), FIRST, Permissions()).writes
    assert restore(root).writes == []
    assert snapshot(root, with_journal=True) == start
    assert list(map(str, listed)) == list(map(str, apply(root, FIRST).writes))
    applied = snapshot(root, with_journal=True)
    assert len(changes.restore(root=FakeHost(root)).writes) == RESTORE_WRITES
    assert snapshot(root, with_journal=True) == applied


def test_restore_returns_to_the_values_before_the_first_apply(root):
    fake.poke(root / "dev/cpu/0/msr", fake.MSR_OFFSET, b"\xf0\x07\0\0\0\0\0\x80")
    start = snapshot(root)
    for wanted in (FIRST, SECOND, plan(ddio_mask=0x7C0), FIRST):
        apply(root, wanted)
    assert ddio_mask(root) == 1 << 63 | 0x700  # bits that are not ways are left alone
    restore(root)
    assert snapshot(root) == start
    assert not (root / records.JOURNAL).exists()


def test_restore_touches_only_what_we_changed(root):
    apply(root, FIRST)
    fake.add_foreign_group(root, "theirs", mask=0x0F0, cpus="5")
    fake.poke(fake.function_folder(root, fake.SSD_PORT) / "config", fake.PORT_OFFSET, b"\x19")
    fake.poke(root / "dev/cpu/4/msr", fake.MSR_OFFSET, b"\x80\x07")
    restore(root)
    assert (port_byte(root), ddio_mask(root, cpu=0), ddio_mask(root, cpu=4)) == (0x99, 0x600, 0x780)
    assert FakeHost(root).cpus("theirs") == {5}


def test_a_setting_that_we_have_put_back_is_no_longer_ours(root):
    apply(root, FIRST)
    apply(root, SECOND)
    fake.poke(fake.function_folder(root, fake.SSD_PORT) / "config", fake.PORT_OFFSET, b"\x11")
    restore(root)
    assert port_byte(root) == 0x11


@pytest.mark.parametrize("fault", ["error", "lost write"])
@pytest.mark.parametrize(("earlier", "wanted", "number"), EVERY_WRITE)
def test_a_failure_at_any_write_rolls_everything_back(root, earlier, wanted, number, fault):
    start = snapshot(root)
    if earlier:
        apply(root, earlier)
    before, originals = snapshot(root), records.read_originals(FakeHost(root))
    with pytest.raises(InputError, match="every change was rolled back"):
        apply(root, wanted, failing_at(number) if fault == "error" else number.__eq__)
    assert snapshot(root) == before
    assert records.read_originals(FakeHost(root)) == originals
    restore(root)
    assert snapshot(root) == start


@pytest.mark.parametrize(("earlier", "wanted", "number"), EVERY_WRITE)
def test_restore_works_after_a_kill_at_any_write(root, earlier, wanted, number):
    start = snapshot(root)
    if earlier:
        apply(root, earlier)
    run_until_killed(lambda: apply(root, wanted, dying_at(number)))
    restore(root)
    assert snapshot(root) == start


@pytest.mark.parametrize("call", range(4))
@pytest.mark.parametrize("fault", ["error", "kill"])
def test_restore_works_after_a_fault_at_any_sync_of_the_journal(root, monkeypatch, call, fault):
    """The second plan writes the journal twice, and each write syncs a file and a folder."""
    start = snapshot(root)
    apply(root, FIRST)
    numbers, strike = iter(range(100)), (dying_at if fault == "kill" else failing_at)(call)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: strike(next(numbers)))
        if fault == "kill":
            run_until_killed(lambda: apply(root, SECOND))
        else:
            with pytest.raises(InputError, match="Input/output error"):
                apply(root, SECOND)
            assert records.find_drift(FakeHost(root)) == []
    restore(root)
    assert snapshot(root) == start


@pytest.mark.parametrize("number", range(RESTORE_WRITES))
@pytest.mark.parametrize("fault", ["error", "kill"])
def test_an_interrupted_restore_can_be_run_again(root, number, fault):
    start = snapshot(root)
    apply(root, FIRST)
    if fault == "kill":
        run_until_killed(lambda: restore(root, dying_at(number)))
    else:
        with pytest.raises(InputError, match="the journal is kept"):
            restore(root, failing_at(number))
        assert len(changes.restore(root=FakeHost(root)).writes) == 1
    restore(root)
    assert snapshot(root) == start


@pytest.mark.parametrize("number", range(1, FIRST_WRITES))
def test_a_failed_rollback_leaves_the_journal_for_restore(root, number):
    start = snapshot(root)
    with pytest.raises(InputError, match="rolling back failed"):
        apply(root, FIRST, failing_at(*range(number, 100)))
    restore(root)
    assert snapshot(root) == start


def test_ctrl_c_rolls_back(root):
    def interrupt(number):
        if number == 3:
            raise KeyboardInterrupt

    start = snapshot(root)
    with pytest.raises(KeyboardInterrupt):
        apply(root, FIRST, interrupt)
    assert snapshot(root) == start


def test_the_journal_and_both_locks_precede_the_first_write(root):
    def inspect(number):
        assert len(records.read_originals(FakeHost(root))) == RESTORE_WRITES
        for path in ("sys/fs/resctrl", "var/lib/dcamodel/lock"):
            with kernel.opened(root / path, os.O_RDONLY) as other, pytest.raises(BlockingIOError):
                fcntl.flock(other, fcntl.LOCK_SH | fcntl.LOCK_NB)

    assert apply(root, FIRST, inspect).writes


def test_a_second_writer_is_refused(root, monkeypatch):
    monkeypatch.setattr(kernel, "LOCK_PATIENCE_S", 0.05)
    start = snapshot(root)
    with records.locked(FakeHost(root)), pytest.raises(InputError, match="another dcamodel"):
        apply(root, FIRST)
    assert snapshot(root) == start


def test_the_kernels_reason_is_passed_on(root):
    def take_the_last_classes(number):
        if number == 0:
            for index in range(7):
                fake.add_foreign_group(root, f"late{index}")

    with pytest.raises(InputError, match=r"No space left.*Out of CLOSIDs.*rolled back"):
        apply(root, FIRST, take_the_last_classes)
    assert (ddio_mask(root), port_byte(root)) == (0x600, 0x91)


def test_a_journal_from_before_a_reboot_is_not_replayed(bare):
    apply(bare, plan(ddio_mask=0x700))
    fake.put(bare / "proc/sys/kernel/random/boot_id", "second-boot")
    fake.poke(bare / "dev/cpu/0/msr", fake.MSR_OFFSET, b"\x80\x07")
    rebooted = snapshot(bare)
    outcome = restore(bare)
    assert outcome.writes == [] and "before a reboot" in outcome.warnings[0]
    assert snapshot(bare) == rebooted


def test_an_apply_after_a_reboot_starts_a_new_journal(bare):
    apply(bare, plan(ddio_mask=0x700))
    fake.put(bare / "proc/sys/kernel/random/boot_id", "second-boot")
    apply(bare, plan(ddio_mask=0x7C0))
    restore(bare)
    assert ddio_mask(bare) == 0x700


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "damaged"),
        (b"\xff\xfe", "damaged"),
        (bytes(300), "journal cannot be read"),
        ({"format_version": 3}, "format_version 3"),
        (edited(type="no_group", name="theirs"), "damaged"),
        (edited(type="ddio_ways", socket=0, mask=0xC00), "does not fit this host's 11 ways"),
        (edited(type="port_ddio", port=fake.NIC, enabled=False), "not on the allow-list"),
    ],
)
def test_an_unusable_journal_is_refused_and_kept(root, content, message):
    path = root / records.JOURNAL
    fake.put(path, content if isinstance(content, bytes) else json.dumps(content))
    start = snapshot(root, with_journal=True)
    for action in (restore, lambda root: apply(root, FIRST)):
        with pytest.raises(InputError, match=message):
            action(root)
    assert snapshot(root, with_journal=True) == start


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_journal_saved_by_an_editor_still_restores(root, encoding):
    start, path = snapshot(root), root / records.JOURNAL
    apply(root, FIRST)
    text = json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True)
    path.write_text(text, encoding, newline="\r\n")
    restore(root)
    assert snapshot(root) == start


def test_no_cut_or_flipped_bit_in_the_journal_goes_unnoticed(root):
    apply(root, FIRST)
    host = FakeHost(root)
    whole = (host.root / records.JOURNAL).read_bytes().strip()
    for at, byte in enumerate(whole):
        for damaged in (whole[:at], whole[:at] + bytes([byte ^ 1]) + whole[at + 1 :]):
            (host.root / records.JOURNAL).write_bytes(damaged)
            with pytest.raises(InputError, match=r"journal\.json"):
                changes.restore(yes=True, root=host)
    assert host.writes == 0


def test_a_journal_copied_into_a_virtual_machine_is_not_replayed(tmp_path):
    root = fake.build_xeon(tmp_path, flags="hypervisor")
    copied = edited(type="ddio_ways", socket=0, mask=0x700)
    fake.put(root / records.JOURNAL, json.dumps(copied))
    with pytest.raises(InputError, match="virtual machine"):
        restore(root)
    assert ddio_mask(root) == 0x600


def test_code_and_data_get_the_same_mask(bare):
    apply(fake.mount_resctrl(bare, cdp=True), plan(cache(0x0F0, cpus=(4,))))
    masks = FakeHost(bare).masks("dcamodel-cache")
    assert (masks["L3CODE", 2], masks["L3DATA", 2], masks["L3DATA", 0]) == (0x0F0, 0x0F0, 0x7FF)


def test_workloads_with_equal_masks_share_a_class_when_classes_are_short(bare):
    fake.mount_resctrl(bare, classes=3)
    apply(bare, plan(router(0x00C), backup(0x004), cache(0x00C)))
    assert FakeHost(bare).cpus("dcamodel-router") == {0, 2, 3}
    apply(bare, plan(router(0x00C), backup(0x004), cache(0x004)))
    assert FakeHost(bare).cpus("dcamodel-backup") == {1, 2, 3}


def test_a_full_mask_gets_a_group_where_the_root_group_is_narrow(root):
    FakeHost(root).write_text(root / "sys/fs/resctrl/schemata", "L3:0=00f\n")
    apply(root, plan(router()))
    assert FakeHost(root).cpus("dcamodel-router") == {0}


def test_a_workload_without_cpus_gets_an_empty_group_and_a_warning(root):
    outcome = apply(root, plan(cache(cpus=None)))
    assert set(FakeHost(root).masks("dcamodel-cache").values()) == {0x1FF}
    assert "confines nothing" in outcome.warnings[0]


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("L3:0=0\n", "out of range"),
        ("L3:0=fff\n", "out of range"),
        ("L3:0=5\n", "non-consecutive"),
        ("L3:0=3;0=3\n", "Duplicate domain"),
        ("L2:0=3\n", "Unknown or unsupported"),
        ("L3:0=3;1=3\n", "ok"),
        ("L3:0=3", "ok"),
    ],
)
def test_the_fake_refuses_what_the_kernel_refuses(root, text, status):
    host, start = FakeHost(root), snapshot(root)
    with pytest.raises(OSError, match="Invalid argument"):
        host.write_text(host.mount / "schemata", text)
    assert status in (host.mount / "info/last_cmd_status").read_text()
    assert snapshot(root) == start
