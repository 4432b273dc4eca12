"""A long, eventful match on a relay, in which every frame that arrives, or does not, is judged."""
