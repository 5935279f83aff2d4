#!/usr/bin/env python3
"""A trial for `dcamodel tune`: forward with DPDK's testpmd, and report what it carried or lost.

    dcamodel tune examples/trials/testpmd.toml --trial examples/trials/testpmd.py --vary rx_ring=256,4096

It knows `rx_ring`, `tx_ring`, `cores` and `pool_buffers`. By default the port is a null device,
which needs no NIC and offers packets without end. For a NIC, with a generator running, give --eal.
"""  # noqa: E501

import argparse
import json
import re
import shlex
import subprocess
import sys
import time

NULL_PORT = "--no-huge -m 512 --no-pci --no-shconf --no-telemetry --vdev=net_null0"

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--seconds", type=float, default=5)
parser.add_argument("--eal", help="such as '-l 1-5 -a 0000:17:00.0'")
options = parser.parse_args()

keys = {"rx_ring": 1024, "tx_ring": 1024, "cores": 1} | json.load(sys.stdin)
rx_ring, tx_ring, cores = keys.pop("rx_ring"), keys.pop("tx_ring"), keys.pop("cores")
pool = keys.pop("pool_buffers", rx_ring + tx_ring + 1024)
if keys:
    sys.exit(f"this script cannot set {', '.join(keys)}")

eal = options.eal or f"{NULL_PORT} -l 0-{cores}"
command = (
    f"stdbuf -oL dpdk-testpmd {eal} -- -i --forward-mode=mac --rxd={rx_ring} --txd={tx_ring} "
    f"--nb-cores={cores} --rxq={cores} --txq={cores} --total-num-mbufs={max(2048, pool * cores)}"
)
pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
with subprocess.Popen(shlex.split(command), text=True, **pipes) as testpmd:

    def ask(line, until):
        print(line, file=testpmd.stdin, flush=True)
        said = ""
        while until not in said:
            if not (more := testpmd.stdout.readline()):
                sys.exit(f"testpmd ended:\n{said}")
            said += more
        return said

    ask("start", until="packet forwarding")
    time.sleep(options.seconds / 5)  # the cache fills
    ask("clear port stats 0\nshow port stats 0", until="Tx-pps")
    time.sleep(options.seconds)
    report = ask("show port stats 0", until="Tx-pps")
    testpmd.communicate("quit\n")

counts = {name: int(count) for name, count in re.findall(r"([\w-]+): +(\d+)", report)}
if not counts["RX-packets"]:
    sys.exit("no packet arrived; is the generator running?")
if options.eal:
    offered = counts["RX-packets"] + counts["RX-missed"]
    lost = counts["RX-missed"] + max(
        0, counts["RX-packets"] - counts["TX-packets"] - rx_ring * cores
    )
    rate = counts["Rx-pps"] * offered / counts["RX-packets"]
    print(json.dumps({"drop_rate": lost / offered, "rate": f"{rate:.0f} pps"}))
else:
    print(json.dumps({"throughput": f"{counts['Rx-pps']} pps"}))
