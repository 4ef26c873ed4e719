"""Ports for servers, when several tests or several processes of pytest start theirs at once."""

import errno
import socket
from collections import deque

from betarank.local.child import LOOPBACK, free_port

# Each claim is an open file. A server is listening long before so many later ports are claimed.
CLAIMS_MAX = 100

_claims = deque()


def claim_port():
    """A free TCP port that no other caller gets, in any process, though its server takes seconds to start.

    The claim is the UDP port of the same number, which only one socket can hold.
    """
    claim = socket.socket(type=socket.SOCK_DGRAM)
    while True:
        port = free_port()
        try:
            claim.bind((LOOPBACK, port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
        else:
            break
    _claims.append(claim)
    if len(_claims) > CLAIMS_MAX:
        _claims.popleft().close()
    return port
