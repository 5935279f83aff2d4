"""An interface of the fake host, and a stand-in for the ethtool that would drive it.

All state is in the interface's folder, so `snapshot` sees the rings.
"""

import os
import sys

from tests.host.fake_xeon import NIC, function_folder, link, put

INTERFACE = "ens1"
PACKETS_PER_S = 1e6
# Like ice, it rounds a ring up to 32s. A change restarts its counters.
# It starts hundreds of times, so it imports only what is built in.
_ETHTOOL = """
import posix, sys, time
flag, name, *words = sys.argv[1:]
def there(file):
    return posix.access(f"{FOLDER}/{file}", posix.F_OK)
if name != "ens1":
    sys.exit("netlink error: no device matches name")
rx, tx = map(int, open(RINGS).read().split())
if flag == "-g":
    print(f"Ring parameters for {name}:")
    for title, sizes in ("Pre-set maximums", (8160, 8160)), ("Current hardware settings", (rx, tx)):
        print("%s:\\nRX:\\t\\t%d\\nRX Mini:\\tn/a\\nTX:\\t\\t%d\\nTX Push:\\toff" % (title, *sizes))
elif flag == "-G":
    if there("busy"):
        sys.exit("netlink error: Device or resource busy")
    sizes = dict(rx=rx, tx=tx) | {k: -(-int(n) // 32) * 32 for k, n in zip(words[::2], words[1::2])}
    open(RINGS, "w").write("%(rx)d %(tx)d\\n" % sizes)
    open(f"{FOLDER}/changes", "a").write("%(rx)d\\n" % sizes)
    open(f"{FOLDER}/counts", "w").write(f"{time.monotonic()} 0 0")
elif flag == "-S":
    path = f"{FOLDER}/counts"
    counts = open(path).read().split() if there("counts") else (time.monotonic(), 0, 0)
    then, taken, lost = map(float, counts)
    now, share = time.monotonic(), 0.05 if there("lossy") else LOSS.get(rx, 0)
    offered = 0 if share is None else RATE * (now - then)
    taken, lost = taken + offered * (1 - (share or 0)), lost + offered * (share or 0)
    open(path, "w").write(f"{now} {taken} {lost}")
    print("NIC statistics:")
    for row in (("rx_packets", taken), ("rx_bytes", 1500 * taken), ("rx_out_of_buffer", lost)):
        print("     %s: %d" % row)
else:
    sys.exit("Operation not supported")
"""


def install_nic(root, folder, monkeypatch, *, loss=None, rx=1024, tx=1024):
    """`loss` is the share that is dropped with each RX ring; None takes the link down.

    In the folder, a file `busy` refuses changes, `lossy` drops 5%, and `changes` lists each RX
    ring that was set.
    """
    interface = function_folder(root, NIC) / "net" / INTERFACE
    put(interface / "rings", f"{rx} {tx}")
    link(root / "sys/class/net" / INTERFACE, interface)
    known = f"FOLDER, RINGS, RATE = {str(folder)!r}, {str(interface / 'rings')!r}, {PACKETS_PER_S}"
    put(folder / "ethtool", f"#!{sys.executable} -IS\n{known}\nLOSS = {loss or {}}{_ETHTOOL}")
    put(folder / "ip", "#!/bin/sh\nexit 1")  # so that no real interface is asked about
    for program in ("ethtool", "ip"):
        (folder / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return folder


def rings(root):
    return tuple(map(int, (root / "sys/class/net" / INTERFACE / "rings").read_text().split()))


def rings_set(folder):
    path = folder / "changes"
    return list(map(int, path.read_text().split())) if path.exists() else []
