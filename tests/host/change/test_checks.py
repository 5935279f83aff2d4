import shutil

import pytest

from dcamodel.base.errors import InputError
from dcamodel.host.change import changes
from dcamodel.host.inspect import devices
from tests.host import fake_xeon as fake
from tests.host.fake_xeon import FakeHost, build_xeon, ddio_mask, port_byte, snapshot
from tests.host.plans import FIRST, backup, cache, plan, router

UNDER_SSD_PORT = f"pci0000:3a/{fake.SSD_PORT}"
SECOND_NIC = "0000:3b:00.1"


def apply(root, wanted, **permissions):
    return changes.apply(wanted, yes=True, root=FakeHost(root), **permissions)


def assert_refused(root, wanted, reason, **permissions):
    start = snapshot(root, with_journal=True)
    with pytest.raises(InputError, match=reason):
        apply(root, wanted, **permissions)
    assert snapshot(root, with_journal=True) == start


@pytest.mark.parametrize(
    ("wanted", "reason"),
    [
        (plan(llc_ways=12, ddio_mask=0xC00), "another geometry: an LLC of 12 ways"),
        (plan(llc_sets=28672), "another geometry: an LLC of 28,672 sets"),
        (plan(llc_ways=None, llc_sets=None, ddio_mask=0xF00), "another geometry"),
        (plan(ddio_mask=0x300), "not the highest ways"),
        (plan(ddio_mask=0x400), "under 2 ways"),
        (plan(ddio_mask=0), "no off switch"),
        (plan(cache(0xFFF)), "within this host's 11 ways"),
        (plan(cache(0x101)), "one unbroken run"),
        (plan(cache(0x3FF)), "splits the default DDIO pair"),
        (plan(cache(cpus=(99,))), "99 are not online"),
        (plan(backup(device=None)), "needs its `device`"),
        (plan(backup(device="0000:99:00.0")), "is not a PCI address, network interface or disk"),
        (plan(backup(device="../..")), "is not a PCI address"),
        (plan(backup(device=fake.SSD_PORT)), "root bus"),
        (plan(backup(device=fake.NIC)), "protected NIC"),
        (plan(router(), backup(device=fake.NIC)), "'router' keeps DDIO"),
    ],
)
def test_a_bad_plan_is_refused_with_nothing_written(root, wanted, reason):
    assert_refused(root, wanted, reason)


@pytest.mark.parametrize(
    ("host", "reason"),
    [
        ({"flags": "fpu hypervisor"}, "virtual machine"),
        ({"vendor": "AuthenticAMD"}, "not on the allow-list"),
        ({"part": "desktop"}, "not on the allow-list"),
    ],
)
def test_no_flag_admits_a_vm_or_a_foreign_cpu(tmp_path, host, reason):
    assert_refused(build_xeon(tmp_path, **host), FIRST, reason, allow_unverified=True)


@pytest.mark.parametrize(
    ("path", "content", "reason"),
    [
        ("sys/kernel/security/lockdown", "none [integrity] confidentiality", "Secure Boot"),
        ("sys/module/msr/parameters/allow_writes", "off", "allow_writes"),
        ("dev/cpu/0/msr", b"short", "gave 0 bytes"),
        (f"sys/devices/{UNDER_SSD_PORT}/config", bytes(64), "CAP_SYS_ADMIN"),
        (f"sys/devices/{UNDER_SSD_PORT}/device", "0x347a", r"8086:347a\) is not on the allow-list"),
        (f"sys/devices/{UNDER_SSD_PORT}/vendor", "0x10b5", "not on the allow-list"),
        (f"sys/devices/{UNDER_SSD_PORT}/class", "0x088000", "not a PCI bridge"),
        ("sys/fs/resctrl/info/MB/num_closids", 2, "needs 2 CAT classes, but only 1"),
        ("sys/fs/resctrl/info/L3/min_cbm_bits", 2, "minimum of 2 ways"),
        ("sys/fs/resctrl/info/L3/cbm_mask", "fff", "geometry is in doubt"),
    ],
)
def test_a_host_that_cannot_take_the_plan_is_refused(root, path, content, reason):
    fake.put(root / path, content)
    assert_refused(root, FIRST, reason, allow_unverified=True)


@pytest.mark.parametrize(
    ("group", "reason"),
    [
        ({"name": "theirs", "cpus": "3"}, "CPUs 3 belong to the resctrl group 'theirs'"),
        ({"name": "theirs", "mask": 0x00C, "mode": "exclusive"}, "overlaps the exclusive"),
        ({"name": "dcamodel-cache"}, "not in the journal"),
    ],
)
def test_foreign_groups_are_never_disturbed(root, group, reason):
    fake.add_foreign_group(root, **group)
    assert_refused(root, FIRST, reason)


def test_classes_taken_by_pqos_are_named(root):
    for number in range(1, 8):
        fake.add_foreign_group(root, f"COS{number}")
    assert_refused(root, FIRST, "only 0 .* pqos")


def test_only_cat_masks_need_resctrl(bare):
    assert_refused(bare, FIRST, "rdt=l3cat")
    assert_refused(bare, plan(), "no socket 5", sockets=(5,))
    apply(bare, plan(router(), backup(), ddio_mask=0x780))
    assert (ddio_mask(bare), port_byte(bare)) == (0x780, 0x11)


def test_only_new_ddio_ways_need_the_msr_module(root):
    shutil.rmtree(root / "dev/cpu")
    assert_refused(root, FIRST, "modprobe msr")
    assert "taken to be at their default" in apply(root, plan(cache())).warnings[0]


def test_ice_lake_takes_cat_freely_the_msr_on_request_and_no_port(tmp_path):
    root = fake.mount_resctrl(build_xeon(tmp_path, "icelake"))
    assert_refused(root, plan(llc_ways=12, ddio_mask=0xF00), "--allow-unverified")
    off = plan(backup(0xFFF), llc_ways=12, ddio_mask=0xC00)
    assert_refused(root, off, "not on the allow-list", allow_unverified=True)
    assert apply(root, plan(cache(), llc_ways=12, ddio_mask=0xC00)).warnings == []
    outcome = apply(root, plan(llc_ways=12, ddio_mask=0xF00), allow_unverified=True)
    assert ddio_mask(root) == 0xF00
    assert "a read-back proves the write, not its effect" in outcome.warnings[0]


def test_broadwells_ports_need_the_opt_in(tmp_path):
    root = build_xeon(tmp_path, "broadwell")
    off = plan(backup(0xFFFFF), llc_ways=20, ddio_mask=0xC0000)
    assert_refused(root, off, "--allow-unverified")
    assert "unverified" in apply(root, off, allow_unverified=True).warnings[0]
    assert port_byte(root) == 0x11


def test_a_nic_on_the_same_port_is_protected_until_given_up(bare):
    fake.add_function(bare, f"{UNDER_SSD_PORT}/{SECOND_NIC}", fake.NIC_CLASS)
    assert_refused(bare, plan(backup()), f"shared with the protected NIC {SECOND_NIC}")
    in_use = plan(router(device=SECOND_NIC), backup())
    assert_refused(bare, in_use, "'router' keeps DDIO", unprotect=(SECOND_NIC,))
    (write,) = apply(bare, plan(backup()), unprotect=(SECOND_NIC,)).writes
    assert f"{fake.SSD} (storage), {SECOND_NIC} (NIC)" in write.change


def test_a_network_workload_may_give_up_its_own_ddio(bare):
    apply(bare, plan(router(ddio=False)))
    assert port_byte(bare, fake.NIC_PORT) == 0x11


def test_a_port_that_another_turned_off_stays_off(bare):
    fake.poke(fake.function_folder(bare, fake.SSD_PORT) / "config", fake.PORT_OFFSET, b"\x11")
    outcome = apply(bare, plan(backup(ddio=True)))
    assert outcome.writes == [] and "already off" in outcome.warnings[0]


def test_an_array_is_expanded_to_every_members_root_port(bare):
    port, switch = "pci0000:5d/0000:5d:02.0", "0000:5e:00.0/0000:5f:01.0"
    fake.add_function(bare, port, fake.BRIDGE_CLASS, 0x2032)
    fake.add_function(bare, f"{port}/{switch}", fake.BRIDGE_CLASS)
    far = fake.add_function(bare, f"{port}/{switch}/0000:60:00.0", fake.SSD_CLASS)
    disks = [
        fake.add_disk(bare, "nvme0n1", fake.function_folder(bare, fake.SSD) / "nvme/nvme0"),
        fake.add_disk(bare, "nvme1n1", far / "nvme/nvme1"),
    ]
    array = fake.add_disk(bare, "md0", bare / "sys/devices/virtual/block")
    for disk in disks:
        fake.link(array / "slaves" / disk.name, disk)
    apply(bare, plan(backup(device="/dev/md0")))
    assert (port_byte(bare), port_byte(bare, "0000:5d:02.0")) == (0x11, 0x11)
    assert port_byte(bare, "0000:5f:01.0") == 0x91


def test_a_device_behind_vmd_is_refused(bare):
    path = "pci0000:64/0000:64:05.5/pci10000:00/10000:00:02.0/10000:01:00.0"
    fake.add_function(bare, path, fake.SSD_CLASS)
    assert_refused(bare, plan(backup(device="10000:01:00.0")), "VMD")


def test_bonds_and_multipath_namespaces_lead_to_their_functions(bare):
    interface = fake.function_folder(bare, fake.NIC) / "net/ens1"
    interface.mkdir(parents=True)
    fake.link(bare / "sys/devices/virtual/net/bond0/lower_ens1", interface)
    fake.link(bare / "sys/class/net/bond0", bare / "sys/devices/virtual/net/bond0")
    assert devices.functions_of(bare, "bond0") == [fake.NIC]
    subsystem = bare / "sys/devices/virtual/nvme-subsystem/nvme-subsys0"
    fake.add_disk(bare, "nvme0n1", subsystem)
    with pytest.raises(InputError, match="not backed by a PCI device"):
        devices.functions_of(bare, "nvme0n1")
    fake.link(subsystem / "nvme0", fake.function_folder(bare, fake.SSD) / "nvme/nvme0")
    assert devices.functions_of(bare, "nvme0n1") == [fake.SSD]
