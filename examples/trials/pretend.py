#!/usr/bin/env python3
"""The smallest trial, for the tutorial. It measures nothing: its host is made up.

Each core gets 2 Mpps and pauses now and then, losing what its ring cannot hold meanwhile. A real
trial would set the ring, run the load, and read the counters.
"""

import json
import sys

PACKETS_PER_S, PAUSE_S, PAUSE_EVERY_S = 2e6, 800e-6, 0.072

keys = json.load(sys.stdin)
lost = max(0, PACKETS_PER_S * PAUSE_S - keys["rx_ring"])
print(json.dumps({"drop_rate": lost / (PACKETS_PER_S * PAUSE_EVERY_S)}))
