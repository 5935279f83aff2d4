import pytest
from hypothesis import given

from dcamodel import InputError
from dcamodel.traces.socket_backlog import read_backlog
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
    backlog = read_backlog((HEADER + LISTING + HEADER).splitlines())
    assert (backlog.tcp_bytes, backlog.udp_bytes, backlog.listings) == (7240, 11520, 2)
    assert backlog.packets(1514) == 5 + 5


@pytest.mark.parametrize("start", ["tcp ESTAB ", "ESTAB\t", ""])
def test_the_columns_that_filters_leave_out_are_not_needed(start):
    assert read_backlog([f"{start}100 7 192.0.2.1:ssh 192.0.2.2:4000"]).tcp_bytes == 100


@given(mangled(HEADER + LISTING))
def test_a_damaged_listing_gives_a_result_or_a_refusal(text):
    try:
        assert read_backlog(text.splitlines()).packets(64) >= 0
    except InputError as error:
        assert "ss -tuan" in str(error)
