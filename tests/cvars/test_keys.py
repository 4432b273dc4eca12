import pytest


@pytest.fixture
def talk(console):
    action = console.action("talk")
    console.execute('bind Q +talk; bind mouse4 +talk; bind t "+talk radio ops"')
    return action


def test_an_action_is_held_until_its_last_key_is_up(console):
    changes = []
    console.action("jump", on_change=changes.append)
    console.execute("bind a +jump; bind b +jump")
    for key, down in [("a", True), ("a", True), ("B", True), ("a", False)]:
        assert console.key(key, down)
    assert changes == [True]
    console.key("b", False)
    assert changes == [True, False]
    assert not console.key("z", True)


def test_each_key_brings_its_own_argument(console, talk):
    console.key("q", True)
    console.key("t", True)
    assert talk.arguments == ("", "radio ops")
    console.key("t", False)
    assert talk.arguments == ("",)
    assert console.keys_for("+TALK") == ["q", "mouse4"]


@pytest.mark.parametrize("meanwhile", ["unbind q", "bind q echo", "unbindall"])
def test_a_key_releases_what_it_pressed_whatever_it_is_bound_to_now(console, talk, meanwhile):
    console.key("q", True)
    console.execute(meanwhile)
    assert talk.held
    console.key("q", False)
    assert not talk.held


def test_release_all_ends_keys_and_typed_actions(console, talk):
    console.key("q", True)
    console.execute("+talk")
    console.release_all()
    assert not talk.held
    console.key("q", True)
    assert talk.held
    console.execute("-talk")
    assert not talk.held


def test_an_action_behind_a_wait_never_outlives_its_key(console, talk):
    console.scripts["later"] = "wait; +talk"
    console.execute('bind x "exec later"')
    console.key("x", True)
    console.key("x", False)
    console.tick()
    assert not talk.held
    console.key("x", True)
    console.tick()
    assert talk.held
    console.key("x", False)
    assert not talk.held


def test_a_wait_holds_up_only_its_own_line(console, said):
    console.execute("echo a; wait 2; echo d")
    console.execute("echo b")
    console.tick()
    console.execute("echo c")
    console.tick()
    assert said == ["a", "b", "c", "d"]


def test_a_typed_bind_with_a_slip_is_kept_with_a_hint(console, said, talk):
    console.execute('bind q +tlak; bind w "volume 2; /ECHO fine"; bind e registered_later')
    console.execute("bind r +tlak", save=False)
    assert said == ["q is bound, but there is no command '+tlak'; did you mean +talk?"]
    assert console.binds["q"] == "+tlak"


def test_a_bind_keeps_its_words_apart(console, said):
    console.execute('bind n name "x; echo oops"; bind e nonsense')
    console.key("n", True)
    console.key("e", True)
    assert (console["name"], said) == ("x; echo oops", ["bind e: unknown command 'nonsense'"])
    assert not console.execute('bind b "echo ""unclosed"')
    assert "b" not in console.binds
