"""The states, events and actions in which `sim/rules.py` is written, and the other small codes."""

# A line's state is a set of these bits.
IN_L2 = 1
IN_LLC = 2
DIRTY = 4  # memory is stale
PENDING = 8  # a device wrote it, and its buffer's last use is still to come
STATES = 16

# Events.
DEVICE_WRITE = 0  # of a full line
DEVICE_TAIL_WRITE = 1  # of the partial line that ends a buffer
DEVICE_SHORT_WRITE = 2  # of a packet shorter than one line
DEVICE_READ = 3
CPU_READ = 4
CPU_WRITE = 5
RELEASE = 6  # the buffer's last use is over
L2_EVICTION = 7
LLC_EVICTION = 8
EVENTS = 9

# Actions that are only counted.
HIT = 1 << 0
MISS = 1 << 1
FROM_SLICE = 1 << 2  # a core waits for the line's slice
READ_MEMORY = 1 << 3
WRITE_MEMORY = 1 << 4
# Actions on the caches, carried out in this order.
DROP_L2 = 1 << 5
DROP_LLC = 1 << 6
REFRESH_L2 = 1 << 7
REFRESH_LLC = 1 << 8
TO_DDIO = 1 << 9  # each TO_ action moves the line into those ways, or refreshes it if it is there
TO_SHARED = 1 << 10
TO_CAT = 1 << 11
TO_L2 = 1 << 12
# Actions on the state alone.
SOIL = 1 << 13
CLEAN = 1 << 14

TO_LLC = TO_DDIO | TO_SHARED | TO_CAT

# Replacement policies.
LRU, BIP, DUEL, RRIP, QLRU, RANDOM = range(6)

# What a core runs.
FIXED_QUEUES, TIMED_QUEUES, STORAGE, RANDOM_MEMORY, SEQUENTIAL_MEMORY = range(5)

# How packets reach a core with timed queues.
UNIFORM, POISSON = range(2)
