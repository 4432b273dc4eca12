"""Runs a pygame script, and posts it an event for each line of input: `KEYDOWN q`, `WINDOWFOCUSLOST`, `QUIT`."""

import runpy
import sys
import threading

import pygame


def post_events():
    for line in sys.stdin:
        kind, *key = line.split()
        pygame.event.post(pygame.event.Event(getattr(pygame, kind), {"key": ord(key[0])} if key else {}))


threading.Thread(target=post_events, daemon=True).start()
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
