"""The states and actions in which `sim/rules.py` writes a table, and the other small codes."""

# A line's state is the number of its state in the table, above these two bits.
IN_L2 = 1
PENDING = 2  # a device wrote it, and its buffer's last step is still to come
STATE_SHIFT = 2

L2_EVICTION, LLC_EVICTION = range(2)

# Actions that only cost traffic or time.
MISS = 1 << 0
STALL = 1 << 1  # a core waits for DRAM
FROM_SLICE = 1 << 2  # a core waits for the line's slice
READ_MEMORY = 1 << 3
WRITE_MEMORY = 1 << 4
# Actions on the caches, carried out in this order.
DROP_L2 = 1 << 5
DROP_LLC = 1 << 6
REFRESH_L2 = 1 << 7
REFRESH_LLC = 1 << 8
MOVE_IN_LLC = 1 << 9  # to the rule's ways, unless it is there already
TO_LLC = 1 << 10
TO_L2 = 1 << 11
# How a line enters the LLC.
BY_CORE = 1 << 12
IF_EMPTY = 1 << 13  # otherwise it is evicted at once
MAY_ESCAPE = 1 << 14  # to the spare way
# What a rule says of its line.
SHARED_LINE = 1 << 15  # any L2 may hold a copy
DROP_OTHER_COPIES = 1 << 16
DDIO_LINE = 1 << 17
UNUSUAL = IF_EMPTY | MAY_ESCAPE | SHARED_LINE

# Replacement policies.
LRU, BIP, DUEL, RRIP, QLRU, RANDOM, XEON = range(7)
OLD_RANK = 0  # under XEON

# When a stage runs on a core with timed queues. With fixed queues, all run at each tick.
ON_ARRIVAL, ON_SERVICE, ON_HANDOVER, ON_TICK = range(4)

# How packets reach a core with timed queues.
UNIFORM, POISSON = range(2)
