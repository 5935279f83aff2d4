"""`ethtool -S` of each driver for known traffic, constructed from the drivers' counter names."""

QUEUES = (3_000_000, 1_000_000)  # packets that each queue took
PACKETS, SIZE, LOST = sum(QUEUES), 900, 1_000_000

# A name with # stands for each queue's. P and B are what the host took. W and F are the packets
# and the bytes with their FCS that came over the wire, and L those that full rings lost.
DRIVERS = {
    "mlx5": "rx_packets=P,rx_bytes=B,rx_out_of_buffer=L,rx_packets_phy=W,rx_bytes_phy=F,"
    "rx_512_to_1023_bytes_phy=W,rx#_packets=P,rx#_bytes=B",
    "ice": "rx_unicast=W,rx_bytes=F,rx_dropped=L,rx_queue_#_packets=P,rx_queue_#_bytes=B,"
    "rx_bytes.nic=F,rx_unicast.nic=W,rx_size_1023.nic=W",
    "i40e": "rx_packets=P,rx_bytes=B,rx_missed_errors=L,rx_unicast=W,rx-#.packets=P,rx-#.bytes=B,"
    "port.rx_bytes=F,port.rx_unicast=W,port.rx_size_1023=W",
    "iavf": "rx_bytes=F,rx_unicast=W,rx_discards=L,rx-#.packets=P,rx-#.bytes=B",
    "ixgbe": "rx_packets=P,rx_bytes=B,rx_pkts_nic=W,rx_bytes_nic=F,rx_no_dma_resources=L,"
    "rx_queue_#_packets=P,rx_queue_#_bytes=B",
    "igb": "rx_packets=W,rx_bytes=F,rx_no_buffer_count=0,rx_queue_#_packets=P,rx_queue_#_drops=L",
    "bnxt": "[#]: rx_ucast_packets=P,[#]: rx_discards=L,[#]: rx_ucast_bytes=B,rx_64b_frames=0,"
    "rx_512b_1023b_frames=W,rx_total_frames=W,rx_bytes=F,rx_total_ring_discards=L",
    "bnx2x": "[#]: rx_bytes=B,[#]: rx_ucast_packets=P,rx_bytes=B,rx_ucast_packets=P,rx_discards=L",
    "sfc": "port_rx_bytes=F,port_rx_packets=W,port_rx_512_to_1023=W,port_rx_15xx_to_jumbo=0,"
    "port_rx_nodesc_drops=L,rx-#.rx_packets=P",
    "be2net": "rxq#: rx_bytes=B,rxq#: rx_pkts=P,rxq#: rx_drops_no_frags=L",
    "ena": "queue_#_tx_cnt=W,queue_#_rx_cnt=P,queue_#_rx_bytes=B,rx_drops=L",
    "virtio": "rx_queue_#_packets=P,rx_queue_#_bytes=B,rx_queue_#_drops=L,rx_queue_#_kicks=0",
}
NOT_IN_THE_TABLE = {
    "nfp": "rvec_#_rx_pkts=P,rvec_#_rx_bytes=B,rvec_#_tx_pkts=W,rx_discards=L",
    "gve": "rx_packets=P,rx_bytes=B,rx_dropped=L,rx_packets[#]=P,rx_bytes[#]=B",
    "ionic": "rx_unicast=W,rx_bytes=B,rx_#_pkts=P,rx_#_bytes=B,rx_#_dropped=L",
    "idpf": "rx_discards=L,rx_q-#_pkts=P,rx_q-#_bytes=B,tx_q-#_pkts=W",
}


def counters(names, lost=0):
    """Counts by name. Each queue loses in proportion to what it takes."""
    counts = {}
    for name, letter in (pair.split("=") for pair in names.split(",")):
        parts = enumerate(QUEUES) if "#" in name else [("", PACKETS)]
        for queue, taken in parts:
            gone = lost * taken // PACKETS
            values = {"P": taken, "B": taken * SIZE, "L": gone, "0": 0}
            values |= {"W": taken + gone, "F": (taken + gone) * (SIZE + 4)}
            counts[name.replace("#", str(queue))] = values[letter]
    return counts


def reading(counts, number):
    """The `number`th reading, of counters that had other traffic before the first."""
    rows = (f"     {name}: {12345 + number * count}\n" for name, count in counts.items())
    return "NIC statistics:\n" + "".join(rows)


def two_readings(counts):
    return reading(counts, 0) + reading(counts, 1)
