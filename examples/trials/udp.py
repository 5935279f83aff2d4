#!/usr/bin/env python3
"""A trial for `dcamodel tune`: UDP between two network namespaces, to a reader that pauses.

    dcamodel tune examples/trials/udp.toml --trial examples/trials/udp.py --vary queues.software=16,64,256

It knows `queues.software`, which it sets as the socket's buffer. A veth pair has no ring and no
DMA, so this rehearses a search and says nothing of DDIO. It needs no root: both namespaces are
made here, reach nothing else, and end with the script.
"""  # noqa: E501

import argparse
import json
import os
import socket
import subprocess
import sys
import time

ADDRESS, PAYLOAD = ("192.0.2.2", 9000), bytes(1472)
PACKETS_PER_S, PAUSE_S, PAUSE_EVERY = 20_000, 0.004, 1000
CHARGED_BYTES = 2304  # by Linux to a socket, for one such packet

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--seconds", type=float, default=3)
parser.add_argument("--role", choices=["receive", "send"], help=argparse.SUPPRESS)
options = parser.parse_args()
packets = round(options.seconds * PACKETS_PER_S)


def in_a_new_namespace(role, *more):
    script = [sys.executable, __file__, f"--seconds={options.seconds}", f"--role={role}"]
    return ["unshare", *more, "--net", *script]


def ip(*lines):
    subprocess.run(["ip", "-batch", "-"], input="\n".join([*lines, ""]), text=True, check=True)


def send():
    print(flush=True)  # this namespace exists
    input()  # and now it has its end of the pair
    ip("address add 192.0.2.1/24 dev out", "link set out up")
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.settimeout(0.1)
        for _ in range(30):  # until the link is up, and the neighbour is known
            sender.sendto(b"hello", ADDRESS)
            try:
                sender.recv(1)
                break
            except TimeoutError:
                continue
        start_s = time.perf_counter()
        for number in range(packets):
            if (early_s := start_s + number / PACKETS_PER_S - time.perf_counter()) > 0:
                time.sleep(early_s)
            sender.sendto(PAYLOAD, ADDRESS)


def receive():
    keys = {"queues.software": 32} | json.load(sys.stdin)
    backlog = keys.pop("queues.software")
    if keys:
        sys.exit(f"this script cannot set {', '.join(keys)}")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen(in_a_new_namespace("send"), **pipes) as sender,
        socket.socket(type=socket.SOCK_DGRAM) as reader,
    ):
        sender.stdout.readline()
        ip(
            f"link add in type veth peer name out netns {sender.pid}",
            f"address add {ADDRESS[0]}/24 dev in",
            "link set in up",
        )
        # Linux doubles what it is asked for, and gives no more than twice net.core.rmem_max.
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, int(backlog) * CHARGED_BYTES // 2)
        reader.bind(ADDRESS)
        reader.settimeout(0.1)
        sender.stdin.write(b"\n")
        sender.stdin.flush()
        received = 0
        while True:
            try:
                data, peer = reader.recvfrom(2048)
            except TimeoutError:
                if sender.poll() is None:
                    continue
                break
            if data != PAYLOAD:
                reader.sendto(b"!", peer)
            elif (received := received + 1) % PAUSE_EVERY == 0:
                time.sleep(PAUSE_S)
    if sender.returncode or not received:
        sys.exit("no packet arrived")
    print(json.dumps({"drop_rate": 1 - received / packets}))


if options.role is None:
    os.execvp("unshare", in_a_new_namespace("receive", "--map-root-user"))
send() if options.role == "send" else receive()
