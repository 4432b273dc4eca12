"""Debian's mumble-server (Murmur 1.3) on loopback, with as much of a Mumble client as it takes to be heard."""

import contextlib
import os
import shutil
import socket
import ssl
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from benchmarks.load import Driver, open_socket, wait_until_idle, waiting
from tests.support.process import free_port, wait_until

VERSION, TUNNEL, AUTHENTICATE, REJECT, SYNC, CHANNEL, USER, DENIED, CRYPT = 0, 1, 2, 4, 5, 7, 9, 12, 15
OPUS = b"\x80"
PASSWORD = "benchmark"
CONFIG = """host=127.0.0.1
port={port}
database={folder}/murmur.sqlite
logfile=
bonjour=false
registerName=
autobanAttempts=0
users=5000
timeout=600
opusthreshold=0
messagelimit=1000
messageburst=1000
bandwidth=144000
"""


def protobuf(**fields):
    """A message of whole numbers and text, given as `f1=..., f2=...`."""

    def varint(value):
        return bytes([value & 0x7F | 0x80]) + varint(value >> 7) if value > 0x7F else bytes([value])

    body = b""
    for name, value in fields.items():
        text = isinstance(value, str)
        body += varint(int(name[1:]) << 3 | 2 * text) + (varint(len(value)) + value.encode() if text else varint(value))
    return body


def read_protobuf(body):
    stream, fields = iter(body), {}

    def varint(first):
        return first & 0x7F | varint(next(stream)) << 7 if first & 0x80 else first

    for first in stream:
        key, value = varint(first), varint(next(stream))
        fields[key >> 3] = bytes(next(stream) for _ in range(value)) if key & 7 == 2 else value
    return fields


class Ocb2:
    """One direction of Mumble's OCB2-AES128, on many packets of one length at a time."""

    def __init__(self, key, nonce):
        cipher = Cipher(algorithms.AES(key), modes.ECB())
        self._forward, self._backward = cipher.encryptor(), cipher.decryptor()
        self._nonce = int.from_bytes(nonce, "little")

    def seal(self, plaintexts):
        """`plaintexts` all have the same length."""
        nonces = [self._nonce + 1 + n for n in range(len(plaintexts))]
        self._nonce = nonces[-1]
        sealed, tags = self._transform(nonces, _rows(plaintexts), sealing=True)
        return [bytes([n & 0xFF]) + bytes(tag) + bytes(row) for n, tag, row in zip(nonces, tags, sealed, strict=True)]

    def open(self, datagrams):
        """For each length of datagram: the places of the genuine ones in `datagrams`, and their plaintexts."""
        nonces = []
        for datagram in datagrams:
            self._nonce += (datagram[0] - self._nonce) & 0xFF
            nonces.append(self._nonce)
        lengths = np.array([len(datagram) for datagram in datagrams])
        for length in np.unique(lengths):
            places = np.flatnonzero(lengths == length)
            rows = _rows([datagrams[place] for place in places])
            plain, tags = self._transform([nonces[place] for place in places], rows[:, 4:], sealing=False)
            genuine = (tags == rows[:, 1:4]).all(axis=1)
            yield places[genuine], plain[genuine]

    def _transform(self, nonces, rows, sealing):
        offset = _aes(self._forward, _rows([nonce.to_bytes(16, "little") for nonce in nonces]))
        result, checksum = np.empty_like(rows), np.zeros_like(offset)
        last = (rows.shape[1] - 1) // 16 * 16
        for at in range(0, last, 16):
            offset, block = _double(offset), np.s_[:, at : at + 16]
            result[block] = _aes(self._forward if sealing else self._backward, rows[block] ^ offset) ^ offset
            checksum ^= (rows if sealing else result)[block]
        offset, rest = _double(offset), rows.shape[1] - last
        pad = _aes(self._forward, offset ^ _rows([(8 * rest).to_bytes(16)]))
        result[:, last:] = rows[:, last:] ^ pad[:, :rest]
        checksum ^= np.hstack([(rows if sealing else result)[:, last:], pad[:, rest:]])
        return result, _aes(self._forward, offset ^ _double(offset) ^ checksum)[:, :3]


def _rows(items):
    return np.frombuffer(b"".join(items), np.uint8).reshape(len(items), -1)


def _aes(context, blocks):
    return np.frombuffer(context.update(blocks.tobytes()), np.uint8).reshape(blocks.shape)


def _double(blocks):
    doubled = blocks << 1
    doubled[:, :-1] |= blocks[:, 1:] >> 7
    doubled[:, -1] ^= (blocks[:, 0] >> 7) * np.uint8(0x87)
    return doubled


class Control:
    """One user's TLS connection."""

    def __init__(self, port, context, name, password=""):
        plain = socket.create_connection(("127.0.0.1", port), timeout=30)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.tls = context.wrap_socket(plain)
        self._file = self.tls.makefile("rb")
        self.send(VERSION, f1=0x010304)
        self.send(AUTHENTICATE, f1=name, f2=password, f5=1)

    def send(self, kind, **fields):
        body = protobuf(**fields)
        self.tls.sendall(struct.pack(">HI", kind, len(body)) + body)

    def expect(self, wanted):
        while True:
            kind, size = struct.unpack(">HI", self._file.read(6))
            body = self._file.read(size)
            if kind in (TUNNEL, REJECT, DENIED):
                raise RuntimeError(f"Murmur sent a message of type {kind}, which voids the run: {body!r}")
            if kind == wanted:
                return read_protobuf(body)

    def close(self):
        self._file.close()
        self.tls.close()


class Murmur(Driver):
    """Each group is a channel. A context manager."""

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            port = self._start(stack)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # It has just signed its own.
            with contextlib.closing(Control(port, context, "SuperUser", PASSWORD)) as admin:
                admin.expect(SYNC)
                channels = []
                for group in range(self.scene.groups):
                    admin.send(CHANNEL, f2=0, f3=f"group{group}")
                    channels.append(admin.expect(CHANNEL)[1])
            self._sealers, self._openers = [], []
            for player in range(self.scene.players):
                control = stack.enter_context(contextlib.closing(Control(port, context, f"player{player}")))
                keys = control.expect(CRYPT)
                control.send(USER, f1=control.expect(SYNC)[1], f5=channels[self.scene.group(player)])
                self._sealers.append(Ocb2(keys[1], keys[2]))
                self._openers.append(Ocb2(keys[1], keys[3]))
                self.sockets.append(stack.enter_context(open_socket(port)))
                self._introduce(player)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _start(self, stack):
        program = shutil.which("murmurd", path=f"{os.environ['PATH']}:/usr/sbin")
        if not program:
            raise SystemExit("This benchmark needs Debian's mumble-server.")
        folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
        (folder / "murmur.ini").write_text(CONFIG.format(port=port, folder=folder))
        user = {"user": "mumble-server"} if os.getuid() == 0 else {}
        if user:
            shutil.chown(folder, **user)
        command = [program, "-ini", folder / "murmur.ini", "-fg"]
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": {"HOME": str(folder)}, **user}
        subprocess.run([*command, "-readsupw"], input=PASSWORD.encode() + b"\n", timeout=30, check=False, **options)
        process = stack.enter_context(subprocess.Popen(command, **options))
        stack.callback(process.kill)
        self.pid = process.pid

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(listening, "Murmur to listen")
        return port

    def _introduce(self, player):
        """Murmur learns a user's UDP address from a ping."""
        sock = self.sockets[player]
        sock.send(*self._sealers[player].seal([b"\x20\x01"]))
        list(self._openers[player].open(wait_until(lambda: list(waiting(sock)), "Murmur's echo", step=0.0002)))

    def prepare(self, frames):
        wait_until_idle(self.pid)
        self._datagrams = []
        for talker, own in enumerate(frames):
            # Numbers from 128 take two bytes, so all packets have one length.
            packets = [OPUS + (0x8080 + n).to_bytes(2) + bytes([len(frame)]) + frame for n, frame in enumerate(own)]
            self._datagrams.append(self._sealers[talker].seal(packets))

    def speak(self, talker, number):
        return self._datagrams[talker][number]

    def decrypt(self, listener, datagrams):
        ids, places = [np.zeros(0, int)], [np.zeros(0, int)]
        for found, plain in self._openers[listener].open(datagrams):
            ids.append(plain[:, -self.scene.frame_bytes :][:, 2:6].copy().view(">u4").ravel())
            places.append(found)
        return np.concatenate(ids), np.concatenate(places)
