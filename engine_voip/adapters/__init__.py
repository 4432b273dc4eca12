"""Glue between voice and a console or a game engine. Import only the one that you use."""
