"""Who hears whom. No bytes, sockets or audio: every front asks `router.Router`, and `rules.py` holds the rules."""
