"""This script holds a network namespace, and hands out sockets of it. A socket stays in the namespace that made it.

Every environment waits for it to start, so it imports only what is built into Python.
"""

import _socket
import os
import sys

channel = _socket.socket(fileno=0)
channel.sendall(b"%d\n" % os.getpid())
while request := channel.recv(2):
    family, kind = request
    try:
        made = _socket.socket(family, kind)
    except OSError:  # as where the machine has no IPv6
        channel.sendall(b"-")
        continue
    descriptor = made.fileno().to_bytes(4, sys.byteorder)
    channel.sendmsg([b"+"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
    made.close()
