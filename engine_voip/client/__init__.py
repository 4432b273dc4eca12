"""A player's side: the session with the server, the audio process and `Voice`."""
