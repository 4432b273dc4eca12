import pygame
import pytest

from cvars import Console
from engine_voip import InputError, Path
from engine_voip.adapters.pygame import PATH_COLOURS, SCREEN_UP, Hud, Plane, TalkKey, duck, feed_keys, play_sound
from engine_voip.adapters.pygame_hud import MAX_ROWS
from engine_voip.testing import World
from tests.support.speech import clip, clip_path, rms

Event = pygame.event.Event


@pytest.fixture(autouse=True)
def headless(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    pygame.display.init()
    yield
    pygame.mixer.quit()


def shows(surface, colour):
    return (pygame.surfarray.array3d(surface) == colour).all(axis=2).any()


def test_the_plane_is_metres_with_y_up():
    plane = Plane(20)
    assert plane.position(pygame.Vector2(40, 100)) == (2, -5, 0)
    assert plane.pixels((2, -5, 0)) == (40, 100)
    with pytest.raises(InputError, match="above 0"):
        Plane(0)


@pytest.mark.parametrize(("x", "louder_ear"), [(200, 0), (400, 1)])
def test_left_on_screen_is_left_in_the_ear(x, louder_ear):
    world, plane = World(), Plane(20)
    me = world.join("me", position=plane.position((300, 300)), record=True)
    me.controls["yaw"] = SCREEN_UP
    world.join("other", position=plane.position((x, 280)))
    assert world.who_hears("other") == {"me"}
    assert rms(me.recording[:, louder_ear]) > 2 * rms(me.recording[:, 1 - louder_ear])


def test_the_talk_key():
    talk = TalkKey(pygame.K_v, button=6)
    for event, held in [
        (Event(pygame.KEYDOWN, key=pygame.K_q), False),
        (Event(pygame.KEYDOWN, key=pygame.K_v), True),
        (Event(pygame.MOUSEBUTTONDOWN, button=6), True),
        (Event(pygame.KEYUP, key=pygame.K_v), True),
        (Event(pygame.MOUSEMOTION), True),
        (Event(pygame.WINDOWFOCUSLOST), False),
    ]:
        talk.handle(event)
        assert talk.held == held


def test_keys_buttons_and_focus_reach_the_console():
    console = Console()
    talk = console.action("talk")
    console.execute("bind leftshift +talk; bind mouse2 +talk")
    for event, held in [
        (Event(pygame.KEYDOWN, key=pygame.K_LSHIFT), True),
        (Event(pygame.KEYUP, key=pygame.K_LSHIFT), False),
        (Event(pygame.MOUSEBUTTONDOWN, button=pygame.BUTTON_RIGHT), True),
        (Event(pygame.WINDOWFOCUSLOST), False),
    ]:
        feed_keys(console, event)
        assert talk.held == held


@pytest.mark.parametrize(("size", "rate", "channels"), [(-16, 44100, 2), (16, 22050, 1), (8, 22050, 2), (32, 48000, 2)])
def test_a_sound_plays_on_stream_0_in_any_mixer_format(size, rate, channels):
    pygame.mixer.init(rate, size, channels, allowedchanges=0)
    sound = pygame.mixer.Sound(clip_path())
    sound.set_volume(0.5)
    world = World()
    me = world.join("me", record=True)
    play_sound(me.voice, sound)
    world.run(2)
    assert rms(me.recording[:, 0]) == pytest.approx(0.5 * rms(clip()[:96000]), rel=0.35)


def test_pygames_own_sound_ducks_under_speech():
    pygame.mixer.init()
    channel = pygame.mixer.Channel(0)
    world = World()
    me = world.join("me", position=(0, 0))
    world.join("other", position=(1, 0)).voice.say(clip())
    duck(me.voice, channel, volume=0.8)
    assert channel.get_volume() == pytest.approx(0.8, abs=0.01)
    world.run(1.5)
    duck(me.voice, channel, volume=0.8)
    assert channel.get_volume() == pytest.approx(0.8 * me.voice.settings.duck_gain, abs=0.05)


def test_the_hud_shows_talkers_by_path_and_stays_in_its_box():
    world = World()
    me = world.join("me", position=(0, 0), team=1)
    names = ["W" * 64, "\u200b", "名前🎤", *map(str, range(MAX_ROWS))]
    for number, name in enumerate(names):
        other = world.join(number, name=name, position=(1, 0), team=1)
        other.controls["target"] = "team"
        other.voice.say(clip())
    world.run_until(lambda: len(me.voice.speakers) == len(names))
    screen = pygame.Surface((400, 400), pygame.SRCALPHA)
    area = Hud().draw(screen, me.voice)
    assert screen.get_bounding_rect() == area and area.top > 0
    assert shows(screen, PATH_COLOURS[Path.TEAM]) and not shows(screen, PATH_COLOURS[Path.SPATIAL])


@pytest.mark.parametrize("meter", [True, False])
def test_the_hud_lights_up_while_sending_even_with_no_meter(meter):
    world = World()
    me = world.join("me", position=(0, 0), settings={"input_file": clip_path()})
    for talking in False, True:
        me.controls["talking"] = talking
        world.run(0.3)
        screen = pygame.Surface((400, 100))
        Hud().draw(screen, me.voice, meter=meter)
        assert shows(screen, PATH_COLOURS[Path.SPATIAL]) == talking
