"""A directory that stands in for a Xeon's `/`, and a resctrl that refuses what Linux refuses.

All state is in the files, so it outlives a killed process, as a kernel's does.
"""

import errno
import os
import shutil
from pathlib import Path

from dcamodel.base.masks import format_cpu_list, is_contiguous, parse_cpu_list
from dcamodel.host.kernel import Host

PARTS = {  # model, ways, root port's device id
    "skylake": (0x55, 11, 0x2030),
    "icelake": (0x6A, 12, 0x347A),
    "broadwell": (0x4F, 20, 0x6F02),
    "desktop": (0x9E, 16, 0x1901),
}
LLC_SETS = 36864
NIC, NIC_PORT = "0000:17:00.0", "0000:16:00.0"
SSD, SSD_PORT = "0000:3b:00.0", "0000:3a:00.0"
NIC_CLASS, SSD_CLASS, BRIDGE_CLASS = 0x020000, 0x010802, 0x060400
CACHE_IDS = (0, 2)  # not the socket numbers
MSR_OFFSET, PORT_OFFSET = 0xC8B, 0x180


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


def build_xeon(root, part="skylake", *, flags="fpu cat_l3", vendor="GenuineIntel", cores=4):
    """Two sockets, and a NIC and an SSD under root ports of their own. It has no resctrl."""
    model, ways, port_id = PARTS[part]
    blocks = []
    for cpu in range(2 * cores):
        socket = cpu // cores
        fields = {"processor": cpu, "vendor_id": vendor, "cpu family": 6, "model": model}
        fields |= {"model name": f"Fake {part}", "stepping": 4, "physical id": socket}
        fields |= {"cpu cores": cores, "flags": flags}
        blocks.append("".join(f"{key}\t: {value}\n" for key, value in fields.items()))
        llc = root / f"sys/devices/system/cpu/cpu{cpu}/cache/index3"
        put(llc / "level", 3)
        put(llc / "id", CACHE_IDS[socket])
        put(llc / "number_of_sets", LLC_SETS)
        put(llc / "ways_of_associativity", ways)
        put(root / f"dev/cpu/{cpu}/msr", bytes(MSR_OFFSET) + (3 << ways - 2).to_bytes(8, "little"))
    put(root / "proc/cpuinfo", "\n".join(blocks))
    put(root / "proc/sys/kernel/random/boot_id", "first-boot")
    for port, device, kind in ((NIC_PORT, NIC, NIC_CLASS), (SSD_PORT, SSD, SSD_CLASS)):
        add_function(root, f"pci{port[:7]}/{port}", BRIDGE_CLASS, port_id)
        add_function(root, f"pci{port[:7]}/{port}/{device}", kind)
    return root


def add_function(root, path, kind, device_id=0x1234):
    folder = root / "sys/devices" / path
    put(folder / "class", f"{kind:#08x}")
    put(folder / "vendor", "0x8086")
    put(folder / "device", f"{device_id:#06x}")
    put(folder / "config", bytes(PORT_OFFSET) + b"\x91\xaa\xbb\xcc" + bytes(60))
    link(root / "sys/bus/pci/devices" / folder.name, folder)
    return folder


def add_disk(root, name, parent):
    folder = parent / name
    put(folder / "stat", "10 0 0 0 0 0 0 0 0 0 0")
    link(root / "sys/class/block" / name, folder)
    link(root / "sys/block" / name, folder)
    return folder


def add_cgroup(root, path, *, cpus="", threads=()):
    """As under cgroup v2, where a cgroup without a cpuset of its own has its parent's CPUs."""
    folder = root / "sys/fs/cgroup" / path
    put(folder / "cpuset.cpus", cpus)
    put(folder / "cpuset.cpus.effective", cpus or "0-7")
    put(folder / "cgroup.threads", "\n".join(map(str, threads)))
    for thread in threads:
        put(root / f"proc/{thread}/comm", "worker")
    return folder


def function_folder(root, address):
    return (root / "sys/bus/pci/devices" / address).resolve()


def ddio_mask(root, cpu=0):
    return int.from_bytes((root / f"dev/cpu/{cpu}/msr").read_bytes()[MSR_OFFSET:], "little")


def port_byte(root, port=SSD_PORT):
    return (function_folder(root, port) / "config").read_bytes()[PORT_OFFSET]


def poke(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def snapshot(root, *, with_journal=False):
    """Every file's bytes and every folder, but for resctrl's last message."""
    found = {}
    for folder, _, names in os.walk(root):
        if with_journal or not Path(folder).is_relative_to(root / "var"):
            found[folder] = None
            paths = (Path(folder, name) for name in names if name != "last_cmd_status")
            found |= {str(path): path.read_bytes() for path in paths}
    return found


def mount_resctrl(root, *, classes=8, min_ways=1, cdp=False):
    host = FakeHost(root)
    full_mask = (1 << host.topology.llc.ways) - 1
    for resource in ("L3DATA", "L3CODE") if cdp else ("L3",):
        put(host.mount / "info" / resource / "cbm_mask", f"{full_mask:x}")
        put(host.mount / "info" / resource / "min_cbm_bits", min_ways)
        put(host.mount / "info" / resource / "num_closids", 16)
    put(host.mount / "info/MB/num_closids", classes)  # the least of all resources applies
    put(host.mount / "info/last_cmd_status", "ok")
    host.populate(host.mount, host.topology.cpus)
    return root


def add_foreign_group(root, name, *, mask=None, cpus="", mode="shareable"):
    host = FakeHost(root)
    host.make_folder(host.mount / name)
    if mask:
        host.write_text(host.mount / name / "schemata", f"L3:0={mask:x};2={mask:x}\n")
    host.write_text(host.mount / name / "cpus_list", f"{cpus}\n")
    put(host.mount / name / "mode", mode)


class FakeHost(Host):
    """`before_write` hears of each write's number, from 0. If it returns True, that is lost."""

    def __init__(self, root, before_write=lambda number: False):
        super().__init__(root)
        self.mount = root / "sys/fs/resctrl"
        self.before_write = before_write
        self.writes = 0

    def _is_lost(self):
        self.writes += 1
        return self.before_write(self.writes - 1)

    def write_at(self, path, offset, data):
        assert (offset, len(data)) in ((MSR_OFFSET, 8), (PORT_OFFSET, 1))
        if not self._is_lost():
            super().write_at(path, offset, data)

    def make_folder(self, path):
        if self._is_lost():
            return
        if path.parent != self.mount:
            self._refuse(errno.EPERM)
        if path.exists():
            self._refuse(errno.EEXIST)
        classes = min(int(file.read_text()) for file in self.mount.glob("info/*/num_closids"))
        if len(self.groups()) >= classes:
            self._refuse(errno.ENOSPC, "Out of CLOSIDs")
        self.populate(path, ())

    def remove_folder(self, path):
        if not self._is_lost():
            self._set_cpus(self.mount, self.cpus(self.mount) | self.cpus(path))
            shutil.rmtree(path)

    def write_text(self, path, text):
        if self._is_lost():
            return
        if not path.exists():
            self._refuse(errno.ENOENT)
        writers = {"schemata": self._write_schemata, "cpus_list": self._write_cpus}
        (writers | {"tasks": self._write_task})[path.name](path.parent, text)
        put(self.mount / "info/last_cmd_status", "ok")

    def groups(self):
        return [self.mount, *(file.parent for file in self.mount.glob("*/schemata"))]

    def cpus(self, group):
        text = (self.mount / group / "cpus_list").read_text().strip()
        return set(parse_cpu_list(text)) if text else set()

    def threads(self, group):
        return set(map(int, (self.mount / group / "tasks").read_text().split()))

    def masks(self, group):
        text = (self.mount / group / "schemata").read_text()
        lines = (line.strip().split(":") for line in text.splitlines())
        return {
            (resource, int(entry.split("=")[0])): int(entry.split("=")[1], 16)
            for resource, entries in lines
            for entry in entries.split(";")
            if resource != "MB"
        }

    def throttles(self, group):
        line = (self.mount / group / "schemata").read_text().rpartition("MB:")[2]
        return dict(map(int, entry.split("=")) for entry in line.split(";"))

    def _most_bandwidth(self):
        mounts = self.root / "proc/mounts"
        return 2**32 - 1 if mounts.exists() and "mba_MBps" in mounts.read_text() else 100

    def populate(self, group, cpus):
        resources = sorted(path.name for path in self.mount.glob("info/L3*"))
        full_mask = self._info(resources[0], "cbm_mask", 16)
        masks = {(name, id_): full_mask for name in resources for id_ in CACHE_IDS}
        self._set_masks(group, masks, dict.fromkeys(CACHE_IDS, self._most_bandwidth()))
        self._set_cpus(group, cpus)
        put(group / "mode", "shareable")
        put(group / "tasks", b"")
        (group / "mon_data").mkdir()

    def _info(self, resource, name, base=10):
        return int((self.mount / "info" / resource / name).read_text(), base)

    def _refuse(self, number, status=None):
        if status:
            put(self.mount / "info/last_cmd_status", status)
        raise OSError(number, os.strerror(number))

    def _set_cpus(self, group, cpus):
        put(group / "cpus_list", format_cpu_list(cpus))

    def _set_masks(self, group, masks, throttles):
        lines = [
            f"{resource:>8}:" + ";".join(f"{id_}={masks[resource, id_]:05x}" for id_ in CACHE_IDS)
            for resource in dict.fromkeys(resource for resource, _ in masks)
        ]
        lines.append("      MB:" + ";".join(f"{id_}={value:3}" for id_, value in throttles.items()))
        put(group / "schemata", "\n".join(lines))

    def _write_schemata(self, group, text):
        if not text.endswith("\n"):
            self._refuse(errno.EINVAL)
        masks, staged, throttles = self.masks(group), {}, self.throttles(group)
        for line in text.splitlines():
            resource, _, entries = line.strip().partition(":")
            if resource == "MB":
                throttles |= dict(map(self._throttle, entries.split(";")))
                continue
            if (resource, CACHE_IDS[0]) not in masks:
                self._refuse(errno.EINVAL, f"Unknown or unsupported resource name '{resource}'")
            for entry in entries.split(";"):
                domain, _, mask = entry.partition("=")
                key = resource, int(domain)
                if key not in masks:
                    self._refuse(errno.EINVAL, "ok")
                if key in staged:
                    self._refuse(errno.EINVAL, f"Duplicate domain {domain}")
                staged[key] = int(mask, 16)
                self._check_mask(group, key, staged[key])
        self._set_masks(group, masks | staged, throttles)

    def _throttle(self, entry):
        domain, value = map(int, entry.split("="))
        if self._most_bandwidth() > 100:
            return domain, value
        if domain not in CACHE_IDS or not 10 <= value <= 100:
            self._refuse(errno.EINVAL, f"MB value {value} out of range [10,100]")
        value = -(-value // 10) * 10
        return domain, 90 if value in (70, 80) and self.topology.model == 0x55 else value

    def _check_mask(self, group, key, mask):
        if not 0 < mask <= self._info(key[0], "cbm_mask", 16):
            self._refuse(errno.EINVAL, "Mask out of range")
        if not is_contiguous(mask):
            self._refuse(errno.EINVAL, f"The mask {mask:x} has non-consecutive 1-bits")
        if mask.bit_count() < (least := self._info(key[0], "min_cbm_bits")):
            self._refuse(errno.EINVAL, f"Need at least {least} bits in the mask")
        for other in self.groups():
            exclusive = (other / "mode").read_text().strip() == "exclusive"
            if other != group and exclusive and self.masks(other)[key] & mask:
                self._refuse(errno.EINVAL, "Overlaps with exclusive group")

    def _write_task(self, group, text):
        if not (self.root / "proc" / text.strip()).exists():
            self._refuse(errno.ESRCH, f"No task {text.strip()}")
        for other in self.groups()[1:]:
            members = self.threads(other) - {int(text)} | ({int(text)} if other == group else set())
            put(other / "tasks", "".join(f"{thread}\n" for thread in members).encode())

    def _write_cpus(self, group, text):
        wanted = set(parse_cpu_list(text.strip())) if text.strip() else set()
        if not wanted <= self.topology.cpus:
            self._refuse(errno.EINVAL, "Can only assign online CPUs")
        dropped = self.cpus(group) - wanted
        if dropped and group == self.mount:
            self._refuse(errno.EINVAL, "Can't drop CPUs from default group")
        for other in self.groups():
            returned = dropped if other == self.mount else set()
            self._set_cpus(
                other, wanted if other == group else self.cpus(other) - wanted | returned
            )
