import pytest
from hypothesis import given

from dcamodel import InputError
from dcamodel.traces.sockets import read_sockets
from tests.traces.mangling import mangled

HEADER = "Netid State Recv-Q Send-Q Local Address:Port Peer Address:Port Process\n"
LISTING = """\
udp UNCONN 23040 0 0.0.0.0:53 0.0.0.0:*
tcp LISTEN 5 128 [::]:22 [::]:*
tcp ESTAB 14480 7 [2001:db8::1]:443 [2001:db8::2]:50000
     skmem:(r16000,rb131072,t0,tb87040,f0,w0,o0,bl0,d0)
tcp ESTAB 5000 0 [::ffff:127.0.0.1]:80 [::ffff:127.0.0.1]:50000
"""


def test_unread_bytes_are_averaged_over_listings_and_become_packets():
    backlog = read_sockets((HEADER + LISTING + HEADER).splitlines())
    assert (backlog.tcp_bytes, backlog.udp_bytes, backlog.listings) == (7240, 11520, 2)
    assert backlog.packets(1514) == 5 + 5


@pytest.mark.parametrize("start", ["tcp ESTAB ", "ESTAB\t", ""])
def test_the_columns_that_filters_leave_out_are_not_needed(start):
    assert read_sockets([f"{start}100 7 192.0.2.1:ssh 192.0.2.2:4000"]).tcp_bytes == 100


def connection(port, rtt_ms, received, local=5201):
    return (
        f"tcp ESTAB 0 0 192.0.2.1:{local} 192.0.2.2:{port}\n"
        "\t skmem:(r0,rb131072,t0,tb87040,f0,w0,o0,bl0,d9) cubic wscale:7,7 rto:204 "
        f"rtt:{rtt_ms}/0.5 bytes_acked:1 bytes_received:{received} rcv_rtt:99 minrtt:0.01\n"
    )


def datagrams(unread, drops):
    return f"udp UNCONN {unread} 0 *:4789 *:*\n\t skmem:(r{unread},rb212992,f0,bl0,d{drops})\n"


def test_the_round_trip_and_the_flows_are_those_of_the_connections_that_move():
    def listing(n):
        moving = connection(1, 10, n * 3 * 10**9) + connection(2, 30, n * 10**9)
        return HEADER + moving + connection(3, 200, 10**12) + connection(4, 90, n * 900, local=22)

    seen = read_sockets((listing(1) + listing(2)).splitlines())
    assert (seen.transport, seen.flows, seen.udp_drops) == ("tcp", 2, 0)
    assert seen.rtt_s == pytest.approx(0.015)


def test_a_login_and_a_resolver_are_not_a_workload():
    listing = HEADER + connection(4, 90, 5000, local=22) + datagrams(768, 3)
    assert read_sockets((listing * 2).splitlines()).transport is None
    assert read_sockets(connection(4, 90, 10**9, local=22).splitlines()).transport is None


def test_drops_are_counted_from_the_first_listing_in_each_socket_of_a_shared_port():
    first = HEADER + datagrams(0, 100) + datagrams(0, 7000)
    seen = read_sockets((first + HEADER + datagrams(0, 1100) + datagrams(0, 7500)).splitlines())
    assert (seen.transport, seen.udp_drops) == ("udp", 1500)
    assert read_sockets(first.splitlines()).udp_drops == 7100


@given(mangled(HEADER + LISTING + connection(1, 10, 10**9) + datagrams(9000, 5)))
def test_a_damaged_listing_gives_a_result_or_a_refusal(text):
    try:
        assert read_sockets(text.splitlines()).packets(64) >= 0
    except InputError as error:
        assert "ss -tuan" in str(error)
