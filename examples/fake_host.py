"""Make the folder `fake-host`, which stands in for a Gold 6140's `/` under `--root`.

It has one socket, and just the files that setting the DDIO ways needs. The register is a plain
file, so it takes any value and changes nothing.
"""

from pathlib import Path

ROOT = Path("fake-host")
CPUS = 18
DDIO_REGISTER, DDIO_MASK = 0xC8B, 0x600
CPUINFO = """\
processor\t: {cpu}
vendor_id\t: GenuineIntel
cpu family\t: 6
model\t\t: 85
model name\t: Intel(R) Xeon(R) Gold 6140 CPU @ 2.30GHz
stepping\t: 4
physical id\t: 0
cpu cores\t: {cpus}
flags\t\t: fpu cat_l3

"""
LLC = {"level": 3, "id": 0, "number_of_sets": 36864, "ways_of_associativity": 11}

files = {
    "proc/cpuinfo": "".join(CPUINFO.format(cpu=cpu, cpus=CPUS) for cpu in range(CPUS)).encode(),
    "proc/sys/kernel/random/boot_id": b"fake-boot\n",
}
for cpu in range(CPUS):
    files[f"dev/cpu/{cpu}/msr"] = bytes(DDIO_REGISTER) + DDIO_MASK.to_bytes(8, "little")
    for name, value in LLC.items():
        files[f"sys/devices/system/cpu/cpu{cpu}/cache/index3/{name}"] = f"{value}\n".encode()

for name, content in files.items():
    (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
    (ROOT / name).write_bytes(content)
print(f"Made {ROOT}, a stand-in for a Xeon Gold 6140.")
