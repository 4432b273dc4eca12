import pytest

from tests.support.simple_voice_chat import Game


@pytest.fixture
def make_game():
    games = []
    yield lambda **settings: games.append(Game(**settings)) or games[-1]
    for game in games:
        game.close()


@pytest.fixture
def game(make_game):
    return make_game()
