"""What the soak and the fuzzer have found."""

from tests.support.wire import Wire


def test_players_in_a_soundproof_zone_still_hear_each_other_after_a_new_room_opens():
    wire = Wire()
    wire.server.set_zone("vault", (0, 0), (10, 10), soundproof=True)
    for player, position in (("ann", (1, 1)), ("bob", (2, 2)), ("outside", (11, 1))):
        wire.join(player, position=position)
    assert wire.hearers("ann") == {"bob"}
    wire.join("miner", room="mine")
    wire.server.update("ann", position=(1, 2))
    assert wire.hearers("ann") == {"bob"}
