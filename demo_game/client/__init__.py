"""The game's client, apart from its window: the connection, prediction, game sounds and voice."""
