"""The largest inputs that are accepted. All lie well above real use."""

SCENARIO_BYTES = 1 << 20
WORKLOADS = 64
CORES = 1024
SOCKETS = 8
CLUSTERS = 8  # Sub-NUMA clusters in a socket
CPU_ID = 8191
RING = 1 << 20
BUFFERS = 1 << 24  # in one queue or pool of one core
PACKET_BYTES = 1 << 16
BLOCK_BYTES = 1 << 30
QUEUE_DEPTH = 1 << 16
WORKING_SET_BYTES = 1 << 44
SETS = 1 << 24
WAYS = 32
RATE_PER_S = 1e15
DURATION_S = 3600.0
SHARE_RATIO = 1e6  # busiest core over idlest
SWEEP_ROWS = 10_000_000
SIMULATED_SWEEP_ROWS = 100_000
