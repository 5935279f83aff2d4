"""Stand-ins for a running host: its files, ethtool, ss, ip and a DPDK application's socket."""

import json
import os
import socket
import sys
import threading
from contextlib import contextmanager, suppress

from tests.host.fake_xeon import NIC, build_xeon, function_folder, link, put
from tests.traces.nic.outputs import DRIVERS, counters, reading

RINGS = "Ring parameters for eth0:\nCurrent hardware settings:\nRX:\t2048\nTX:\t512\n"
CHANNELS = "Channel parameters for eth0:\nCurrent hardware settings:\nCombined:\t2\n"
SOCKETS = """\
Netid State  Recv-Q Send-Q Local Address:Port Peer Address:Port Process
tcp   LISTEN 77     128    0.0.0.0:22         0.0.0.0:*
tcp   ESTAB  999999 0      127.0.0.1:5432     127.0.0.1:40000
tcp   ESTAB  834000 0      192.0.2.1:5201     192.0.2.2:40000
"""
# It prints the file named after its first argument, or after its first two, and the next time that
# file's successor, if any. With `.then` beside the file, it also runs that.
_PROGRAM = """#!/bin/sh
echo "${0##*/} $*" >> "${0%/*}/calls"
file="$0$1"
if [ -e "$file-$2" ]; then file="$file-$2"; fi
cat "$file" 2>/dev/null || { echo "Operation not supported" >&2; exit 1; }
if [ -e "$file.next" ]; then mv "$file.next" "$file"; fi
if [ -e "$file.then" ]; then . "$file.then"; fi
"""


def build_host(folder, monkeypatch, *, part="icelake", queue_cpus=(5, 6)):
    """An ice port on socket 0 of two, whose queues interrupt the given CPUs."""
    root = build_xeon(folder / "root", part)
    cpuinfo = root / "proc/cpuinfo"
    cpuinfo.write_text(cpuinfo.read_text().replace(f"Fake {part}", "Intel(R) Xeon(R) CPU"))
    device = function_folder(root, NIC)
    put(device / "numa_node", 0)
    put(device / "device", "0x1592")
    for node, cpus in enumerate(("0-3", "4-7")):
        put(root / f"sys/devices/system/node/node{node}/cpulist", cpus)
    put(device / "net/eth0/mtu", 1500)
    link(root / "sys/class/net/eth0", device / "net/eth0")
    interrupts = [" 99: 1 IR-PCI-MSI ice-0000:17:00.0:misc", " 7: 1 IR-PCI-MSI ice-eth1-TxRx-0"]
    for queue, cpu in enumerate(queue_cpus):
        interrupts.append(f"{100 + queue}: 5 IR-PCI-MSI ice-eth0-TxRx-{queue}")
        put(root / f"proc/irq/{100 + queue}/effective_affinity_list", cpu)
    put(root / "proc/irq/7/effective_affinity_list", 0)
    put(root / "proc/interrupts", "\n".join(interrupts))
    tools, counts = folder / "tools", counters(DRIVERS["ice"])
    outputs = {"ethtool-i": "driver: ice", "ethtool-g": RINGS, "ethtool-l": CHANNELS}
    outputs |= {"ethtool-S": reading(counts, 0), "ethtool-S.next": reading(counts, 1)}
    for name, text in (outputs | {"ss-tuan": SOCKETS}).items():
        put(tools / name, text)
    for name in ("ethtool", "ss", "ip"):
        put(tools / name, _PROGRAM)
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    return root, tools


def add_port(root, tools, names, queue_cpus, lost=0):
    """A second interface, eth2, with these counters."""
    put(root / "sys/class/net/eth2/mtu", 1500)
    interrupts = [(root / "proc/interrupts").read_text()]
    for queue, cpu in enumerate(queue_cpus):
        interrupts.append(f"{200 + queue}: 5 PCI-MSI eth2-{queue}")
        put(root / f"proc/irq/{200 + queue}/effective_affinity_list", cpu)
    put(root / "proc/interrupts", "\n".join(interrupts))
    put(tools / "ethtool-g-eth2", RINGS.replace("eth0", "eth2").replace("512", "128"))
    put(tools / "ethtool-l-eth2", CHANNELS.replace("eth0", "eth2"))
    put(tools / "ethtool-S-eth2", reading(counters(names, lost), 0))
    put(tools / "ethtool-S-eth2.next", reading(counters(names, lost), 1))


@contextmanager
def dpdk_application(root, polling_cpus=(1, 2)):
    """Two ports. Port 1 is the NIC, and takes 1,000 packets between any two readings."""
    folder, asked = root / "var/run/dpdk/rte", []

    def reply(command):
        asked.append(command)
        n = 1000 * asked.count("/ethdev/xstats,1")
        for thread, (cpu, ticks) in enumerate([(0, n // 1000), *((c, n) for c in polling_cpus)]):
            task = root / f"proc/{os.getpid()}/task/{thread}"
            put(task / "status", f"State:\tR (running)\nCpus_allowed_list:\t{cpu}")
            put(task / "stat", f"1 (lcore (a) b) R {'0 ' * 10}{ticks} 0")
        queues = {"rx_q0_packets": n // 2, "rx_q1_packets": n // 2}
        return {
            "/ethdev/list": [0, 1],
            "/ethdev/info,0": {"name": "net_tap0"},
            "/ethdev/info,1": {"name": NIC, "nb_rx_queues": 2},
            "/ethdev/rx_queue,1,0": {"nb_desc": 4096},
            "/ethdev/tx_queue,1,0": {"nb_desc": 256},
            "/ethdev/xstats,1": {"rx_good_packets": n, "rx_good_bytes": 512 * n, **queues},
            "/eal/lcore/usage": {"total_cycles": [n, n], "busy_cycles": [n // 4, n // 2]},
        }.get(command)

    def serve():
        with suppress(OSError):
            while True:
                with server.accept()[0] as client:
                    client.send(b'{"version": "DPDK 25.11.0", "max_output_len": 16384}')
                    while command := client.recv(1024).decode():
                        client.send(json.dumps({command.split(",")[0]: reply(command)}).encode())

    folder.mkdir(parents=True)
    handle = os.open(folder, os.O_PATH)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.bind(f"/proc/self/fd/{handle}/dpdk_telemetry.v2")
        os.close(handle)
        server.listen()
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield folder / "dpdk_telemetry.v2"
        finally:
            server.shutdown(socket.SHUT_RDWR)
            thread.join()


_PERF = """
import signal, sys
if sys.argv[1] == "list":
    sys.exit(print({listed!r}))
if "--no-affinity" in sys.argv:
    sys.exit("unknown option")
for second in range(1, 5):
    for event, count in {counts!r}.items():
        print(f"{{second}}.0;CPU0;{{count + second}};;{{event}};1000000000;100.00;;", flush=True)
signal.pause()
"""


def install_perf(tools, write_hit):
    """A perf that counts 60 million full-line writes a second."""
    events = "unc_cha_tor_inserts.io_{}_{}".format
    listed = [events(a, b) for a in ("hit", "miss") for b in ("itom", "itomcachenear")]
    hits = round(60e6 * write_hit)
    counts = {events("hit", "itom"): hits, events("miss", "itom"): 60_000_000 - hits}
    script = _PERF.format(listed=" ".join(listed), counts=counts)
    put(tools / "perf", f"#!{sys.executable} -IS{script}")
    (tools / "perf").chmod(0o755)
