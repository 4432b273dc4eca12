import pytest

from cvars import ConsoleError, Flag
from cvars.variable import MAX_VALUE


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("VOLUME 2.5", "volume", 2.5),
        ("set fov 100.000000", "fov", 100),
        ("/voip OFF", "voip", False),
        ("mode Team", "mode", "team"),
        ("name Ann Lee // me", "name", "Ann Lee"),
        ('name "a;b // ""c"""', "name", 'a;b // "c"'),
        ('name "C:\\new\\"', "name", "C:\\new\\"),
        ("name udp://host:1//comment", "name", "udp://host:1"),
        ('name ""', "name", ""),
        ("toggle voip", "voip", False),
        ("toggle mode; toggle mode", "mode", "race"),
        ("toggle fov 70 110; toggle fov 70 110; toggle fov 70 110", "fov", 70),
        ("fov 70; reset FOV", "fov", 90),
    ],
)
def test_typing_sets_a_typed_value(console, line, name, value):
    assert console.execute(line)
    assert console[name] == value
    assert type(console[name]) is type(value)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("volume 4.1", "volume must be a number from 0 to 4, not '4.1'"),
        ("volume nan", "volume must be a number"),
        ("volume 0,5", "not '0,5'"),
        ("fov 90.5", "fov must be a whole number"),
        ("fov 1e999", "fov must be a whole number"),
        ("mode tag", "one of duel, team, race"),
        ('name "ann', "a quote is never closed"),
        ("name “Ann Lee”", "curly quote"),
        ("name = ann", "leave out the ="),
        ("name a\x1b[2J", "control character"),
        pytest.param("name " + "x" * (MAX_VALUE + 1), f"at most {MAX_VALUE}", id="long"),
        ("toggle name", "name its values"),
        ("volme 2", "did you mean volume?"),
        ("toggle fvo", "there is no cvar 'fvo'"),
        ("voip 2", "voip takes 0 or 1, or one of ignore"),
        ("voip ignor 2", "did you mean ignore?"),
        ("voip ignore", "usage: voip ignore WHO"),
        ("set fov", "usage: set NAME VALUE"),
    ],
)
def test_a_bad_line_names_its_cause_and_changes_nothing(console, said, line, message):
    before = console.info(~Flag.NONE)
    assert not console.execute(line)
    assert message in said[-1]
    assert console.info(~Flag.NONE) == before


def test_one_name_is_a_cvar_and_a_command(console, said):
    assert console.execute("voip 0; voip IGNORE 2; voip")
    assert console["voip"] is False
    assert said[0] == "ignoring 2"
    assert said[1].startswith('voip is "0"')
    console.command("mode", lambda first, second: said.append(first + second))
    assert console.execute("mode race; mode a b")
    assert (console["mode"], said[-1]) == ("race", "ab")


def test_callbacks_hear_changes_and_a_refusal_undoes_one(console, said):
    heard = []

    def refuse(value):
        if value > 100:
            raise ValueError("too wide for this screen")

    console.find("fov").on_change(heard.append)
    console.find("fov").on_change(refuse)
    console.execute("fov 95; fov 95; fov 120")
    assert (console["fov"], heard, said) == (95, [95, 120, 95], ["too wide for this screen"])


def test_a_bug_in_a_handler_reaches_the_programmer(console):
    console.command("crash", lambda: 1 + "1")
    with pytest.raises(TypeError):
        console.execute("crash")
    with pytest.raises(ConsoleError, match="already registered"):
        console.cvar("FOV", 1)
    with pytest.raises(ConsoleError, match="control character"):
        console.set("name", "a\nquit")


def test_latched_values_wait(console, said):
    slots = console.cvar("slots", 8, flags=Flag.LATCHED | Flag.SERVERINFO)
    console.execute("slots 16")
    assert (console.info(Flag.SERVERINFO), said) == ({"slots": "8"}, ['slots will be "16" after a restart'])
    console.apply_latched()
    assert slots.value == 16
    console.execute("slots 4; slots 16")
    console.apply_latched()
    assert slots.value == 16


def test_cheats_and_read_only_hold_even_for_early_values(start, said):
    console = start("+set", "god", "1", "+set", "version", "9")
    god = console.cvar("god", False, flags=Flag.CHEAT)
    version = console.cvar("version", 1, flags=Flag.READ_ONLY)
    assert said == ["command line: god is a cheat, and cheats are off", "command line: version is read-only"]
    assert not console.execute("toggle god")
    assert not console.execute("version 2")
    assert (god.value, version.value) == (False, 1)
    console.cheats = True
    assert console.execute("god 1") and god.value
    console.cheats = False
    console.set("version", 2)
    assert (god.value, version.value) == (False, 2)


def test_mistyped_names_are_pointed_out(start, said):
    console = start("+set", "volme", "2")
    console.warn_unregistered()
    console.execute("set fovv 100")
    assert said == [
        "command line: there is no cvar 'volme'; did you mean volume?",
        "fovv is a new cvar; did you mean fov?",
    ]


def test_lists_and_help(console, said):
    console.execute("cvarlist NAM; cmdlist un*; help volume")
    assert [" ".join(line.split()) for line in said] == [
        'AU name "player" Your name.',
        "1 cvars",
        "unbind KEY Remove a key's bind.",
        "unbindall Remove all binds.",
        "2 commands",
        'volume is "1" (default "1"; a number from 0 to 4; archive). Loudness.',
    ]


@pytest.mark.parametrize(
    ("typed", "line", "fits"),
    [
        ("VOL", "volume ", ["volume"]),
        ("/vol", "/volume ", ["volume"]),
        ("v", "vo", ["voip", "volume"]),
        ("echo a; set mo", "echo a; set mode ", ["mode"]),
        ("mode ", "mode ", ["duel", "race", "team"]),
        ("set mode r", "set mode race ", ["race"]),
        ("voip ig", "voip ignore ", ["ignore"]),
        ("voip ignore a", 'voip ignore "Ann Lee" ', ["Ann Lee"]),
        ('voip ignore "ann l', 'voip ignore "Ann Lee" ', ["Ann Lee"]),
        ("bind q tog", "bind q toggle ", ["toggle"]),
        ("zz", "zz", []),
    ],
)
def test_completion(console, typed, line, fits):
    assert console.complete(typed) == (line, fits)
