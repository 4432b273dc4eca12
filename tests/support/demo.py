"""The demo game as separate processes, started with the command lines that scripts use."""

import itertools
import re

import soundfile

from tests.support.process import Program

_marks = itertools.count()


class Demo(Program):
    @classmethod
    def start(cls, home, *arguments, **options):
        """Each argument that is text is split into words; a path stays whole."""
        words = [word for each in arguments for word in (each.split() if isinstance(each, str) else [each])]
        demo = cls.module("demo_game", "+set", "fs_homepath", home, *words, **options)
        demo.home = home
        return demo

    @classmethod
    def server(cls, home, *arguments, **options):
        """A dedicated server on a free port, once it listens."""
        fixed = (
            "+set dedicated 1 +set net_ip 127.0.0.1 +set net_port 0 +set sv_voip 1 +set sv_cheats 1 +set bot_count 0"
        )
        server = cls.start(home, fixed, *arguments, "+map open", **options)
        try:
            server.address = server.expect(r"listening on (\S+),")[1]
        except BaseException:
            server.stop()
            raise
        return server

    @classmethod
    def client(cls, home, address, *arguments):
        """A headless client, named after its folder, that records what it hears and opens no device."""
        fixed = f"+set r_headless 1 +set name {home.name} +set s_gameVolume 0 +set s_useOpenAL 0 +set s_recordFile"
        return cls.start(home, fixed, home.with_suffix(".wav"), *arguments, f"+connect {address}")

    def ask(self, command):
        """Run a console command, and return all that was printed meanwhile."""
        start, mark = len(self.lines), f"answered-{next(_marks)}"
        self.send(command)
        self.send(f"echo {mark}")
        self.expect(f"^{mark}$")
        return "\n".join(self.lines[start:]).partition(mark)[0]

    def go(self, place):
        self.send(f"setviewpos {place}")
        self.expect("^moved to")

    @property
    def voice_bytes(self):
        """Bytes of speech that have reached this client."""
        return int(re.search(r"voice bytes sent, (\d+) received", self.ask("voip status"))[1])

    def hearing(self):
        """The path of each voice that is playing now, by name."""
        return dict(re.findall(r"hearing: +(\S+) \((\w+)\)", self.ask("voip status")))

    def recording(self):
        samples, rate = soundfile.read(self.home.with_suffix(".wav"), dtype="float32")
        assert rate == 48000
        return samples
