import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cvars import Flag, quote
from cvars.config import MAX_FILE_BYTES
from cvars.script import MAX_EXEC_DEPTH, MAX_STATEMENTS, MAX_WAIT_FRAMES
from cvars.syntax import MAX_LINE

TEXT = st.text(st.sampled_from('"; /\\:=+é“\t') | st.characters(exclude_categories=["Cc", "Cs", "Zl", "Zp"]))


@pytest.fixture
def config(tmp_path):
    return tmp_path / "config.cfg"


@settings(suppress_health_check=list(HealthCheck), max_examples=60)
@given(name=TEXT, key=TEXT)
def test_any_text_survives_saving_and_runs_nothing(start, said, config, name, key):
    config.unlink(missing_ok=True)
    first = start()
    first.set("name", name)
    first.execute(f"bind {quote(key)} {quote(f'echo {quote(name)}')}")
    assert first.save()
    second = start()
    assert (second["name"], second.binds, said) == (name, first.binds, [])
    second.key(key, True)
    assert said.pop() == name


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_errors_name_file_and_line_and_the_rest_still_runs(start, said, config, ending, encoding):
    config.write_bytes(
        ending.join(["SETA Name\tZoë ", " # it's 5\" wide", "fov 100", "fov wide", '"', "volume 2"]).encode(encoding)
    )
    console = start()
    assert (console["name"], console["fov"], console["volume"]) == ("Zoë", 100, 2)
    assert [line.split(": ")[0] for line in said] == [f"{config.resolve()}:4", f"{config.resolve()}:5"]


def test_saving_changes_only_what_changed(start, config):
    own = ["// mine", 'seta sv_other "7"', "volume loud", 'echo "unclosed', "voip ignore bob"]
    config.write_text("\n".join([*own, "seta fov 100 // wide", "voip 1; mode team", "name ann"]))
    console = start()
    console.execute("fov 110; voip 0; reset name; mode race")
    assert console.save()
    assert config.read_text().splitlines() == [*own, "mode team", 'seta fov "110" // wide', 'seta voip "0"']


def test_two_running_copies_keep_each_others_changes(start):
    one, two = start(), start()
    one.execute("fov 70")
    two.execute("volume 3")
    assert one.save() and two.save()
    assert start().info(Flag.ARCHIVE) == {"name": "player", "volume": "3", "fov": "70", "voip": "1"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("fov 70\nname Zoë".encode("cp1252"), "config.cfg:2: this is not UTF-8"),
        ("fov 70".encode("utf-16"), "not UTF-8"),
        ("fov 70".encode("utf-16-le"), "not UTF-8"),
        (b"// cvars config, format 2.\n", "newer version"),
        (b"\n" * (MAX_FILE_BYTES + 1), "larger than"),
    ],
    ids=["cp1252", "utf-16", "utf-16-le", "newer", "large"],
)
def test_an_unreadable_config_is_never_overwritten(start, said, config, content, cause):
    config.write_bytes(content)
    console = start()
    console.execute("fov 100")
    assert not console.save()
    assert config.read_bytes() == content
    assert [cause in line for line in said] == [True, True]


def test_a_failed_save_leaves_the_old_file_and_can_be_repeated(start, said, config, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    config.write_text("seta fov 70\n")
    console = start()
    console.execute("fov 100")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert not console.save()
    assert "No space left" in said[0]
    assert (config.read_text(), list(config.parent.iterdir())) == ("seta fov 70\n", [config])
    assert console.execute("writeconfig")
    assert start()["fov"] == 100


def test_the_command_line_wins_for_one_run(start, config):
    config.write_text("seta fov 70\nseta late 1\n")
    console = start("+set", "fov", "120", "+voip", "0", "+set", "late", "2", "+seta", "volume", "2", "+exec", "loud")
    console.scripts["loud"] = "seta name LOUD"
    assert (console["fov"], console["voip"], console.cvar("late", 0, flags=Flag.ARCHIVE).value) == (120, False, 2)
    assert console.tick() and console["name"] == "LOUD"
    console.save()
    assert config.read_text() == 'seta fov 70\nseta late 1\nseta volume "2"\n'


def test_command_line_words(start, said):
    console = start("+set", "name", 'a; echo "b', "+bind", "q", "+talk", "+echo", "-5", "+5", "+fov 70", "+talk")
    talk = console.action("talk")
    assert (console["name"], console["fov"], said) == ('a; echo "b', 70, [])
    console.command_line(["+talk", "+toggle", "mode", "+set", "mode", "race"])
    console.tick()
    assert (console.binds, said[0], talk.held, console["mode"]) == ({"q": "+talk"}, "-5 +5", True, "race")
    assert not console.command_line(["fov", "70"])
    assert "commands start with +" in said[-1]


def test_a_bad_early_value_leaves_the_earlier_one(start, said, config):
    config.write_text("seta late 3\n")
    assert start("+set", "late", "many").cvar("late", 0).value == 3
    assert said == ["command line: late must be a whole number, not 'many'"]


def test_temporary_variables_never_come_back(start, config):
    console = start()
    console.execute("seta cl_send 1; seta mode team; seta mine 1; mine 2")
    console.save()
    assert "cl_send" not in config.read_text()
    config.write_text(config.read_text() + "seta cl_send 1\n")
    console = start()
    assert (console["cl_send"], console["mode"], console.cvar("mine", 0).value) == (False, "team", 2)


def test_defaults_are_not_saved_but_unbinding_one_is(console, config):
    console.execute("bind q echo; bind w echo; fov 100", save=False)
    console.execute("unbind q")
    console.save()
    assert config.read_text().splitlines()[1:] == ["unbind q"]


def test_exec_runs_in_place_and_a_file_beats_a_built_in_script(console, said, tmp_path):
    console.scripts["Fast"] = "echo built-in"
    console.execute("exec fast.cfg; echo after")
    (tmp_path / "fast.cfg").write_text("echo file")
    console.execute("exec fast; exec fats")
    assert said[:3] == ["built-in", "after", "file"]
    assert "there is no fats.cfg" in said[3] and "did you mean fast?" in said[3]


@pytest.mark.parametrize("pause", ["", "wait;"])
def test_an_exec_loop_stops_with_a_message(console, said, pause):
    console.scripts.update(a="exec b", b=f"{pause} exec a")
    console.execute("exec a; echo done")
    console.tick()
    assert said == ["b.cfg:1: exec loop stopped: a.cfg -> b.cfg -> a.cfg", "done"]


def test_limits(console, said):
    console.scripts.update({f"n{i}": f"exec n{i + 1}" for i in range(MAX_EXEC_DEPTH)}, big="wait\n" * MAX_STATEMENTS)
    console.scripts[f"n{MAX_EXEC_DEPTH}"] = "echo deep"
    console.scripts["bigger"] = "exec big"
    console.execute(f"exec n1; exec n0; wait {MAX_WAIT_FRAMES + 1}\n{' ' * (MAX_LINE + 1)}\nexec bigger")
    causes = ["deep", "nested more than", "wait must be", "a line has at most", "statements"]
    assert [cause in line for cause, line in zip(causes, said, strict=True)] == [True] * 5
