"""A capture and a demo of the real programs, with values from an independent decoder."""

import hashlib
import json
import struct

import pytest
import soundfile

from engine_voip.compat.ioquake3 import extract
from engine_voip.compat.ioquake3.demo import read_records
from engine_voip.compat.ioquake3.huffman import CODES, compress
from engine_voip.compat.ioquake3.match import Match
from engine_voip.compat.ioquake3.messages import (
    Acknowledgement,
    ClientOp,
    Command,
    Gamestate,
    Move,
    VoicePacket,
    read_server_message,
    write_client_message,
)
from engine_voip.compat.ioquake3.netchan import Netchan
from engine_voip.compat.ioquake3.paks import GameFolder
from engine_voip.compat.ioquake3.snapshots import ENTITY_FIELDS, PLAYER_FIELDS, SnapshotHistory
from tests.support.ioquake3 import SERVER_DATA
from tests.support.ioquake3_wire import read_client_message
from tests.support.speech import rms
from tests.support.system import need_program, need_shared

pytestmark = pytest.mark.system

CHALLENGE, QPORT, FEED = 197740096, 64301, 543296708


def reference(name):
    return need_shared(f"protocols/ioquake3/{name}")


def capture(direction, kind):
    lines = map(json.loads, reference("capture.jsonl").read_text().splitlines())
    chosen = (line for line in lines if (line["dir"], line["expect"]["kind"]) == (direction, kind))
    return [(bytes.fromhex(line["hex"]), line["expect"]) for line in chosen]


class Describer:
    """Puts blocks in the reference's terms."""

    def __init__(self):
        self.history, self.match = SnapshotHistory({}), Match()

    def __call__(self, sequence, block):
        if isinstance(block, Command):
            return {"op": "serverCommand", "seq": block.number, "text": block.text}
        if isinstance(block, VoicePacket):
            return {"op": "voipOpus", **block._asdict(), "payload": block.payload.hex()}
        if isinstance(block, Gamestate):
            self.history = SnapshotHistory(block.baselines)
            self.match.start(block)
            return {
                "op": "gamestate",
                "command_seq": block.command_number,
                "client_num": block.client_number,
                "checksum_feed": block.checksum_feed,
                "server_id": self.match.server_id,
                "baseline_count": len(block.baselines),
                "configstrings": {str(index): text for index, text in block.configstrings.items()},
            }
        snapshot = self.history.rebuild(sequence, block)
        return {
            "op": "snapshot",
            "server_time": block.server_time_ms,
            "delta": block.distance,
            "flags": block.flags,
            "ps_client": snapshot.viewer,
            "origin": pytest.approx(list(snapshot.origin), abs=1e-3),
            "yaw": pytest.approx(snapshot.yaw, abs=1e-3),
            "entity_count": len(snapshot.entities),
            "players": {str(n): list(place) for n in range(64) if (place := snapshot.position_of(n))},
        }


def test_tables():
    assert list(CODES) == json.loads(reference("huffman.json").read_text())["codes"]
    fields = json.loads(reference("fields.json").read_text())
    assert list(ENTITY_FIELDS.items()) == [(name, abs(bits)) for name, bits in fields["entity"]]
    assert list(PLAYER_FIELDS.items()) == [(name, abs(bits)) for name, bits in fields["player"]]


def test_connect_is_compressed_byte_for_byte():
    datagram, expected = capture("c2s", "connectionless")[1]
    assert compress(expected["text"].removeprefix("connect ").encode()) == datagram[12:]


def test_every_server_datagram():
    netchan, describe, seen = Netchan(CHALLENGE, QPORT), Describer(), set()
    for datagram, expected in capture("s2c", "sequenced"):
        message = netchan.unpack(datagram)
        assert (message is not None) == ("ops" in expected)
        if message:
            acknowledgement, *blocks = read_server_message(message)
            assert (netchan.received, acknowledgement.number) == (expected["sequence"], expected["command_ack"])
            assert [describe(netchan.received, block) for block in blocks] == expected["ops"]
            seen |= {op["op"] for op in expected["ops"]}
    assert seen == {"serverCommand", "voipOpus", "gamestate", "snapshot"}


def test_every_client_datagram():
    told = [op for _, line in capture("s2c", "sequenced") for op in line.get("ops", ()) if op["op"] == "serverCommand"]
    texts = {op["seq"]: op["text"] for op in told}

    def key(message_ack, command_ack):
        total = sum(ord(letter) * (119 + index) for index, letter in enumerate(texts.get(command_ack, "")[:32]))
        return FEED ^ message_ack ^ total ^ total >> 10 ^ total >> 20

    netchan, rewritten = Netchan(CHALLENGE, QPORT), 0
    for datagram, expected in capture("c2s", "sequenced"):
        assert netchan.pack(datagram[10:]) == [datagram]
        read = read_client_message(datagram[10:], key)
        header = read.server_id, read.message_ack, read.command_ack
        assert header == (expected["server_id"], expected["message_ack"], expected["command_ack"])
        ops = [{"op": "clientCommand", "seq": number, "text": text} for number, text in read.commands]
        if voice := read.voice:
            ops.append({"op": "voipOpus", "generation": voice.generation, "sequence": voice.sequence})
            ops[-1] |= {"frames": voice.frames, "flags": voice.spatial, "payload": voice.payload.hex()}
            ops[-1] |= {"recipients": struct.pack("<Q", voice.recipients).hex()}
        if read.move:
            ops.append({"op": "move" if read.move == ClientOp.MOVE else "moveNoDelta", "usercmds": read.usercmds})
        assert ops == expected["ops"]
        # Our writer must give the same bytes, up to the usercmds and the spare bits.
        ours = write_client_message(*header, read.commands, read.voice, Move(0, read.move == ClientOp.MOVE))
        same = len(write_client_message(*header, read.commands, read.voice)) - 2
        assert ours[:same] == datagram[10:][:same]
        rewritten += bool(read.voice)
    assert rewritten == 28


def test_pure_proof_is_that_of_the_stock_client():
    need_program("/usr/lib/ioquake3/ioq3ded")
    paks = [-693262601, -633993734, 1197836179]
    assert GameFolder(SERVER_DATA).proof(paks, 266, FEED) == f"cp 266 813902089 813902089 @ {FEED}"


def test_every_demo_record():
    expected = json.loads(reference("voice.expected.json").read_text())
    describe, found = Describer(), []
    with reference("voice.dm_71").open("rb") as file:
        records = list(read_records(file))
    for record, (sequence, message) in enumerate(records):
        blocks = [block for block in read_server_message(message) if not isinstance(block, Acknowledgement)]
        found += [{"record": record, "message_seq": sequence, **describe(sequence, block)} for block in blocks]
    assert len(records) == expected["record_count"]
    assert [op for op in found if op["op"] == "snapshot"] == [{"op": "snapshot", **s} for s in expected["snapshots"]]
    voice = [op for op in found if op["op"] == "voipOpus"]
    assert len(voice) == len(expected["voice"])
    for ours, theirs in zip(voice, expected["voice"], strict=True):
        assert ours.items() - {("op", "voipOpus")} <= theirs.items()
    for spurt in expected["talk_spurts"]:
        own = (op for op in voice if (op["sender"], op["generation"]) == (spurt["sender"], spurt["generation"]))
        assert (
            hashlib.sha256(bytes.fromhex("".join(op["payload"] for op in own))).hexdigest() == spurt["payload_sha256"]
        )


def test_extraction(tmp_path):
    expected = json.loads(reference("voice.expected.json").read_text())
    recording = extract(reference("voice.dm_71"), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"0-bob.wav", "1-alice.wav", "mix.wav", "speech.json"}
    assert recording.notes == []
    kinds = [(spurt.name, spurt.spatial, spurt.direct, spurt.own, spurt.map) for spurt in recording.speech]
    assert kinds == [
        ("bob", True, False, False, "wrackdm17"),
        ("alice", False, True, True, "wrackdm17"),
        ("bob", True, True, False, "wrackdm17"),
    ]
    for ours, theirs in zip(recording.speech, expected["talk_spurts"], strict=True):
        first = next(
            v for v in expected["voice"] if (v["sender"], v["generation"]) == (ours.number, theirs["generation"])
        )
        assert ours.start_s == (first["last_server_time"] - expected["snapshots"][0]["server_time"]) / 1000
        start, stop = round(ours.start_s * 48000), round(ours.end_s * 48000)
        samples, _ = soundfile.read(tmp_path / ours.file, start=start, stop=stop, dtype="int16")
        assert len(samples) == theirs["decoded_samples"]
        assert rms(samples) == pytest.approx(theirs["rms"], rel=0.03, abs=1)
