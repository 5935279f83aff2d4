"""What ethtool, testpmd and DPDK's telemetry say of a NIC."""
