"""Where a cache line can be, and what each access does to it.

After Wang, Xu and Wu (2022), Table 1. CPU_SHARE is the read rule of A4 (Park et al. 2025, §3.1).
"""

# ruff: noqa: E501

# States. A line in the cache is dirty unless its state says CLEAN.
MEMORY = 0
DDIO = 1
SHARED = 2
SHARED_COPIED = 3  # in the Shared ways, with a clean copy in L2
OWN = 4  # in the ways of the workload's CAT mask: the paper's L3*
OWN_CLEAN = 5
L2 = 6
L2_CLEAN = 7
STATES = 8

# The paper's five states, and which of them each of ours is.
PAPER_STATES = ("DDIO", "Shared", "L3", "L2", "Memory")
STATE_NAMES = ("Memory", "DDIO", "Shared", "Shared", "L3", "L3", "L2", "L2")

# Events.
DEVICE_WRITE = 0
BYPASS_WRITE = 1  # a device write with DDIO off
CPU_WRITE = 2
CPU_READ = 3
CPU_SHARE = 4  # a read of an I/O line, on parts that move it to the Shared ways
DEVICE_READ = 5
RELINQUISH = 6  # dropped everywhere, without a write-back
PASS_OVER = 7  # the core handles the buffer but does not touch this line

KEEP = -1  # same place, same age. Any other entry starts a new stay at age 0.

# One row an event, one column a state.
# fmt: off
NON_INCLUSIVE = (
    # MEMORY   DDIO           SHARED         SHARED_COPIED  OWN            OWN_CLEAN  L2      L2_CLEAN
    (DDIO,     DDIO,          SHARED,        SHARED,        OWN,           OWN,       DDIO,   DDIO),      # DEVICE_WRITE
    (MEMORY,   MEMORY,        MEMORY,        MEMORY,        MEMORY,        MEMORY,    MEMORY, MEMORY),    # BYPASS_WRITE
    (L2,       L2,            L2,            L2,            L2,            L2,        L2,     L2),        # CPU_WRITE
    (L2_CLEAN, L2,            L2,            L2,            L2,            L2_CLEAN,  L2,     L2_CLEAN),  # CPU_READ
    (L2_CLEAN, SHARED_COPIED, SHARED_COPIED, SHARED_COPIED, SHARED_COPIED, L2_CLEAN,  L2,     L2_CLEAN),  # CPU_SHARE
    (KEEP,     KEEP,          KEEP,          KEEP,          KEEP,          KEEP,      SHARED, KEEP),      # DEVICE_READ
    (MEMORY,   MEMORY,        MEMORY,        MEMORY,        MEMORY,        MEMORY,    MEMORY, MEMORY),    # RELINQUISH
    (KEEP,     KEEP,          KEEP,          KEEP,          KEEP,          KEEP,      KEEP,   KEEP),      # PASS_OVER
)
# L2 holds only copies here, so it never decides a hit. The Shared and L2 states do not occur.
INCLUSIVE = (
    # MEMORY    DDIO    -     -     OWN     OWN_CLEAN  -     -
    (DDIO,      DDIO,   KEEP, KEEP, OWN,    OWN,       KEEP, KEEP),  # DEVICE_WRITE
    (MEMORY,    MEMORY, KEEP, KEEP, MEMORY, MEMORY,    KEEP, KEEP),  # BYPASS_WRITE
    (OWN,       DDIO,   KEEP, KEEP, OWN,    OWN,       KEEP, KEEP),  # CPU_WRITE
    (OWN_CLEAN, DDIO,   KEEP, KEEP, OWN,    OWN_CLEAN, KEEP, KEEP),  # CPU_READ
    (OWN_CLEAN, DDIO,   KEEP, KEEP, OWN,    OWN_CLEAN, KEEP, KEEP),  # CPU_SHARE
    (KEEP,      KEEP,   KEEP, KEEP, KEEP,   KEEP,      KEEP, KEEP),  # DEVICE_READ
    (MEMORY,    MEMORY, KEEP, KEEP, MEMORY, MEMORY,    KEEP, KEEP),  # RELINQUISH
    (KEEP,      KEEP,   KEEP, KEEP, KEEP,   KEEP,      KEEP, KEEP),  # PASS_OVER
)
EVICTED_TO = (MEMORY, MEMORY, MEMORY, MEMORY, MEMORY, MEMORY, OWN,  OWN_CLEAN)
DIRTY      = (False,  True,   True,   True,   True,   False,  True, False)
# fmt: on
