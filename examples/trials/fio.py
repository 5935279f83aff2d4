#!/usr/bin/env python3
"""A trial for `dcamodel tune`: read a file with fio, and report the throughput and latency.

    dcamodel tune examples/trials/fio.toml --trial examples/trials/fio.py --vary queue_depth=4,16,64

It knows `queue_depth`, `block_bytes` and `cores`. It only reads, but for making a missing file.
"""

import argparse
import json
import subprocess
import sys
import tempfile

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--seconds", type=float, default=5)
parser.add_argument("--file", help="on the disk to test; by default a temporary one, here")
parser.add_argument("--size", default="256m")
parser.add_argument("--cached", action="store_true", help="for a file system without O_DIRECT")
options = parser.parse_args()

keys = {"queue_depth": 16, "block_bytes": 131072, "cores": 1} | json.load(sys.stdin)
job = {
    "iodepth": keys.pop("queue_depth"),
    "bs": keys.pop("block_bytes"),
    "numjobs": keys.pop("cores"),
}
if keys:
    sys.exit(f"this script cannot set {', '.join(keys)}")

with tempfile.TemporaryDirectory(dir=".") as folder:
    job |= {
        "name": "trial",
        "filename": (options.file or f"{folder}/data").replace(":", r"\:"),
        "size": options.size,
        "rw": "randread",
        "ioengine": "libaio",
        "direct": int(not options.cached),
        "runtime": f"{round(1000 * options.seconds)}ms",
        "output-format": "json",
    }
    flags = [f"--{name}={value}" for name, value in job.items()]
    command = ["fio", *flags, "--time_based", "--group_reporting"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
if done.returncode:
    sys.exit("fio failed")

read = json.loads(done.stdout[done.stdout.index("{") :])["jobs"][0]["read"]
measurement = {
    "throughput": f"{read['bw_bytes']} B/s",
    "latency": f"{read['lat_ns']['mean']} ns",
    "p99": f"{read['clat_ns']['percentile']['99.000000']} ns",
}
print(json.dumps(measurement))
