"""Linux's `recvmmsg` and `sendmmsg`, which move many datagrams in one system call. `udp.py` has the portable path.

On a socket bound to every address, each datagram also carries the local address that it came to. A reply leaves from
that one, since a NAT or firewall lets nothing else through.
"""

import ctypes
import errno
import mmap
import socket
import struct
from array import array
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from engine_voip.net.address import Address, Datagram, from_socket, socket_host
from engine_voip.net.udp import BATCH

SLOT_BYTES = 2048
"""A longer datagram is cut to this size, and then fails whichever check reads it."""

_MAX_REMEMBERED = 1 << 15
_IP_PKTINFO = 8  # <linux/in.h>; the socket module has it from Python 3.12.
_NAME_BYTES = 32
_CONTROL_BYTES = 40
_ROUTE_BYTES = _NAME_BYTES + _CONTROL_BYTES
_CMSG = struct.Struct("Nii")
_WORD = "L"  # As wide as a pointer or a size_t.


class _Iovec(ctypes.Structure):
    _fields_ = (("base", ctypes.c_void_p), ("length", ctypes.c_size_t))


class _Msghdr(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_void_p),
        ("namelen", ctypes.c_uint32),
        ("iov", ctypes.c_void_p),
        ("iovlen", ctypes.c_size_t),
        ("control", ctypes.c_void_p),
        ("controllen", ctypes.c_size_t),
        ("flags", ctypes.c_int),
    )


class _Mmsghdr(ctypes.Structure):
    _fields_ = (("header", _Msghdr), ("length", ctypes.c_uint))


class _Slots:
    """The kernel's arrays for one direction. A route is a socket address followed by a control message."""

    def __init__(self, control_bytes: int) -> None:
        self.data = mmap.mmap(-1, BATCH * SLOT_BYTES)
        self.routes = mmap.mmap(-1, BATCH * _ROUTE_BYTES)
        self.data_at = ctypes.addressof(ctypes.c_char.from_buffer(self.data))
        routes_at = ctypes.addressof(ctypes.c_char.from_buffer(self.routes))
        iovecs, headers = (_Iovec * BATCH)(), (_Mmsghdr * BATCH)()
        for slot in range(BATCH):
            iovecs[slot] = _Iovec(self.data_at + slot * SLOT_BYTES, SLOT_BYTES)
            name_at = routes_at + slot * _ROUTE_BYTES
            iovec_at = ctypes.addressof(iovecs[slot])
            headers[slot].header = _Msghdr(name_at, _NAME_BYTES, iovec_at, 1, name_at + _NAME_BYTES, control_bytes)
        self.headers_at = ctypes.addressof(headers)
        words = memoryview(iovecs).cast("B").cast(_WORD)  # type: ignore[call-overload]
        self.starts, self.sizes = words[0::2], words[1::2]
        stride = ctypes.sizeof(_Mmsghdr) // 4
        self.lengths = memoryview(headers).cast("B").cast("I")[_Mmsghdr.length.offset // 4 :: stride]


class BatchedCalls:
    """`receive` and `send` for a bound, non-blocking socket. Failed sends are counted in `errors` by name."""

    def __init__(self, sock: socket.socket, errors: Counter[str]) -> None:
        self._socket = sock
        self._errors = errors
        self._family = sock.family
        self._pktinfo = struct.Struct("")
        control_bytes = 0
        if sock.getsockname()[0] == "::":
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
            self._pktinfo, self._cmsg_kind = struct.Struct("16s4x"), (socket.IPPROTO_IPV6, socket.IPV6_PKTINFO)
        elif sock.getsockname()[0] == "0.0.0.0":
            sock.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
            self._pktinfo, self._cmsg_kind = struct.Struct("4x4s4x"), (socket.IPPROTO_IP, _IP_PKTINFO)
        if self._pktinfo.size:
            control_bytes = socket.CMSG_SPACE(self._pktinfo.size)
        # The kernel writes back the lengths of the name and the control message, but always the same ones.
        self._in, self._out = _Slots(control_bytes), _Slots(control_bytes)
        for slot in range(BATCH):
            header = _Mmsghdr.from_address(self._out.headers_at + slot * ctypes.sizeof(_Mmsghdr)).header
            header.namelen = 28 if self._family == socket.AF_INET6 else 16
        self._addresses: dict[bytes, Address] = {}
        self._routes: dict[Address, bytes] = {}
        libc = ctypes.CDLL(None, use_errno=True)
        self._recvmmsg, self._sendmmsg = libc.recvmmsg, libc.sendmmsg
        self._sendmmsg.argtypes = (ctypes.c_int, ctypes.c_void_p, ctypes.c_uint, ctypes.c_int)
        self._recvmmsg.argtypes = (*self._sendmmsg.argtypes, ctypes.c_void_p)

    def receive(self) -> list[Datagram]:
        slots = self._in
        count = self._recvmmsg(self._socket.fileno(), slots.headers_at, BATCH, 0, None)
        data, routes, lengths, known = slots.data, slots.routes, slots.lengths, self._addresses.get
        datagrams = []
        for slot in range(count):
            route = routes[slot * _ROUTE_BYTES : (slot + 1) * _ROUTE_BYTES]
            start = slot * SLOT_BYTES
            datagrams.append((data[start : start + lengths[slot]], known(route) or self._read_route(route)))
        return datagrams

    def send(self, datagrams: Sequence[Datagram]) -> None:
        slots, known = self._out, self._routes.get
        for first in range(0, len(datagrams), BATCH):
            bodies, addresses = zip(*datagrams[first : first + BATCH], strict=True)
            count = len(bodies)
            routes = [known(address) or self._write_route(address) for address in addresses]
            slots.routes[: count * _ROUTE_BYTES] = b"".join(routes)
            joined = b"".join(bodies)
            slots.data[: len(joined)] = joined
            slots.sizes[:count] = sizes = array(_WORD, map(len, bodies))
            slots.starts[:count] = array(_WORD, accumulate(sizes[:-1], initial=slots.data_at))
            done = 0
            while done < count:
                headers_at = slots.headers_at + done * ctypes.sizeof(_Mmsghdr)
                sent = self._sendmmsg(self._socket.fileno(), headers_at, count - done, 0)
                if sent < 0:  # Skip the one datagram that failed: the rest are for other people.
                    self._errors[errno.errorcode.get(ctypes.get_errno(), "unknown")] += 1
                done += max(sent, 1)

    def _read_route(self, route: bytes) -> Address:
        family, port = self._family, int.from_bytes(route[2:4])
        if family == socket.AF_INET6:
            address = from_socket((socket.inet_ntop(family, route[8:24]), port, 0, *struct.unpack_from("I", route, 24)))
        else:
            address = Address(socket.inet_ntop(family, route[4:8]), port)
        if self._pktinfo.size:
            (local,) = self._pktinfo.unpack_from(route, _NAME_BYTES + socket.CMSG_LEN(0))
            address = address._replace(local=from_socket((socket.inet_ntop(family, local), 0)).host)
        if len(self._addresses) >= _MAX_REMEMBERED:
            self._addresses.clear()
        self._addresses[route] = address
        return address

    def _write_route(self, address: Address) -> bytes:
        family = self._family
        host, _, scope = address.host.partition("%")
        name = struct.pack("H", family) + address.port.to_bytes(2)
        try:
            packed = socket.inet_pton(family, socket_host(host, family))
        except OSError:
            return bytes(_ROUTE_BYTES)  # Not an address of this family. The kernel refuses it, and that is counted.
        name += bytes(4) + packed + struct.pack("I", int(scope or 0)) if family == socket.AF_INET6 else packed
        control = b""
        if self._pktinfo.size:
            local = socket_host(address.local or ("::" if ":" in host else "0.0.0.0"), family)
            control = _CMSG.pack(socket.CMSG_LEN(self._pktinfo.size), *self._cmsg_kind)
            control += self._pktinfo.pack(socket.inet_pton(family, local))
        if len(self._routes) >= _MAX_REMEMBERED:
            self._routes.clear()
        route = self._routes[address] = name.ljust(_NAME_BYTES, b"\0") + control.ljust(_CONTROL_BYTES, b"\0")
        return route
