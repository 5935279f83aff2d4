"""One small constructed log of each layout."""

from validation.constructed_logs import memory_csv, pcie_csv, perf_csv

PCIE_CSV = "".join(pcie_csv([(1e8, 0.7, 0.9)] * 3))
MEMORY_CSV = "".join(memory_csv([(2000, 3000)] * 3))
PERF_CSV = "".join(perf_csv([(1e8, 0.7, 0.9)] * 3))

PCIE_TEXT = """\
Update every 2 seconds
Skt |  PCIRdCur  |  ItoM  |  ItoMCacheNear  |  UCRdF  |  WiL  |  PCIe Rd (B)  |  PCIe Wr (B)
 0       40 M       19 M        1000 K           0       90 K      2560 M          1340 M     (Total)
 0       10 M        9 M           0             0       90 K       640 M           630 M     (Miss)
 0       30 M       10 M        1000 K           0        0        1920 M           710 M     (Hit)
---------------------------------------------------------------------------------------------
 *       40 M       19 M        1000 K           0       90 K      2560 M          1340 M     (Aggregate)

"""  # noqa: E501

MEMORY_TEXT = """\
|---------------------------------------||---------------------------------------|
|--             Socket  0             --||--             Socket  1             --|
|-- NODE 0 Mem Read (MB/s) :   100.00 --||-- NODE 1 Mem Read (MB/s) :   200.00 --|
|-- NODE 0 Mem Write(MB/s) :   110.00 --||-- NODE 1 Mem Write(MB/s) :   210.00 --|
|-- NODE 0 PMM Read (MB/s):    999.00 --||-- NODE 1 PMM Read (MB/s):    999.00 --|
|--             Socket  2             --|
|-- NODE 2 Mem Read (MB/s):    300.00 --|
|-- NODE 2 Mem Write(MB/s):    310.50 --|
    \r|--                 System Read Throughput(MB/s):       2598.00                --|
"""

PCM_CSV = """\
System,System,System,System,Socket 0,Socket 0,Socket 0,Core3 (Socket 0),Core3 (Socket 0),Core3 (Socket 0),
Date,Time,EXEC,IPC,IPC,READ,WRITE,IPC,L3MISS,L3HIT,
2026-01-01,23:59:58.500,0.50,1.00,1.00,4.00,6.00,2.00,1.50,0.25,
2026-01-02,00:00:00.500,0.50,1.00,1.00,8.00,6.00,3.00,2.50,0.75,
"""  # noqa: E501

PCM_TEXT = """\
Nominal core frequency: 2000000000 Hz
 Core (SKT) | UTIL | IPC  | CFREQ | L3MISS | L2MISS | L3HIT | L2HIT |  L3OCC | TEMP

   0    0     0.99   1.50    3.10     12 M     48 M    0.75    0.40      960     42
   1    0     0.00  -1.00   -1.00       0        0     0.00    0.00        0     42
-----------------------------------------------------------------------------------
 SKT    0     0.50   1.50    3.10     12 M     48 M    0.75    0.40      960     42
 TOTAL  *     0.50   1.50    3.10     12 M     48 M    0.75    0.40     N/A     N/A

 Instructions retired: 1059 M ; Active cycles: 1678 M ; Time (TSC): 8000 Mticks ;

               UPI0     UPI1    |  UPI0   UPI1
 SKT    0      272 G    272 G   |   85%    85%
MEM (GB)->|  READ |  WRITE | LOCAL | PMM RD | PMM WR | CPU energy |
 SKT   0     8.00     4.00   99 %      0.00     0.00     140.82
"""

IIO_CSV = """\
Socket,Root Port,Name,Part,IB write,IB read,OB read,OB write,IOTLB Miss
Socket0,0000:16:00.0,IIO Stack 1 - PCIe0,Part0,9000,400,0,7,1
Socket0,,IIO Stack 1 - PCIe0,Part1,1000,0,0,0
Socket1,,IIO Stack 1 - PCIe0,Part0,5,0,0,0,0
"""

IIO_TEXT = """\
Socket1
 ___________________ ________ _______ _______
|IIO Stack 2 - PCIe1|IB write|IB read|OB read|
|___________________|________|_______|_______|
| Part0 (1st x16)   |  12 G  | 450 M |   0   |
| Part1 (2nd x4)    |   0    |   0   |   0   |
    |0000:65:00.0|Gen3 x16|15B3:1017 A network card
"""

PQOS_CSV = """\
Time,PID,Core,IPC,LLC Misses,LLC[KB],MBL[MB/s]
2026-01-01 10:00:00,"71","0,2",0.00,0,0.0,0.0
2026-01-01 10:00:01,"71","0,2",1.50,9000,2.0,100.0
"""

PQOS_TEXT = """\
TIME 2026-01-01 10:00:00
    CORE    IPC   MISSES   LLC[KB]   MBL[MB/s]   MBR[MB/s]
       1   1.00    9013k    1024.0        10.0         1.0
     4-7   2.00       5k     512.0        20.0         2.0
TIME 2026-01-01 10:00:02
    CORE    IPC   MISSES   LLC[KB]   MBL[MB/s]   MBR[MB/s]
     4-7   2.00       5k    2048.0        40.0         2.0
       1   1.00    9013k    1024.0        10.0         1.0
"""

PERF_JSON = "".join(
    f'{{"interval" : {time}.000000000, "socket" : "S1", "aggregate-number" : 1, '
    f'"counter-value" : "{value},000000", "unit" : "", "event" : "{event}", '
    '"event-runtime" : 5, "pcnt-running" : 66,67, "metric-value" : 0,000000}\n'
    for time in (2, 4)
    for event, value in (("unc_m_cas_count.rd", 1000), ("unc_m_cas_count.wr", 500))
)

PERF_TEXT = """\
#           time socket cpus             counts unit events
     2.000000000 S0        1         75,000,000      UNC_CHA_TOR_INSERTS.IO_HIT_ITOM     (66.67%)
     2.000000000 S0        1         25,000,000      UNC_CHA_TOR_INSERTS.IO_MISS_ITOM    (66.67%)
     2.000000000 S0        1           2,048.00 MiB  uncore_imc/cas_count_write/   #  1.0 GB/sec
"""

ALL = {name: text for name, text in globals().items() if name.isupper()}
