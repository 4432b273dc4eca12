"""Keys that work while the game has the focus."""

import os
import sys
from collections.abc import Callable, Mapping
from enum import StrEnum
from queue import SimpleQueue
from typing import Any

from engine_voip.base.errors import InputError, VoipError

# Those of pynput's names that every system has. Checking a setting must not need a desktop.
_NAMED_KEYS = (
    *("alt_l", "alt_r", "ctrl_l", "ctrl_r", "shift_l", "shift_r", "caps_lock", "tab", "space"),
    *("home", "end", "page_up", "page_down", "delete", "up", "down", "left", "right"),
)
_FUNCTION_KEYS = tuple(f"f{number}" for number in range(1, 21))


class Action(StrEnum):
    TALK = "talk"
    RADIO = "radio"
    RANGE = "range"
    MUTE = "mute"


class HotkeyError(VoipError):
    """This desktop does not show us keys that go to other windows."""


def check_key(name: str) -> None:
    if len(name) > 1 and name.lower() not in _NAMED_KEYS + _FUNCTION_KEYS:
        raise InputError(f"{name!r} is no key: use one character, f1 to f20, or one of {', '.join(_NAMED_KEYS)}")


def desktop_limit() -> str:
    """Why hotkeys that have started may still miss keys, if they may."""
    if os.environ.get("WAYLAND_DISPLAY") or os.environ.get("XDG_SESSION_TYPE") == "wayland":
        return "Wayland allows hotkeys only in X11 windows"
    return ""


class Hotkeys:
    """`wake` is called from another thread when a bound key goes down. Other keys are neither kept nor swallowed.

    A release can go unreported: the layout changes under the key, or the screen locks. So only presses are listened
    for, and each `poll` asks the system whether the key is still down.
    """

    def __init__(self, keys: Mapping[Action, str], wake: Callable[[], object]) -> None:
        try:
            from pynput import keyboard
        except ModuleNotFoundError as error:
            raise HotkeyError("hotkeys need pynput: pip install 'engine_voip[companion]'") from error
        except ImportError as error:
            raise HotkeyError("there is no desktop that allows hotkeys") from error
        self._actions = {
            keyboard.KeyCode.from_char(name) if len(name) == 1 else keyboard.Key[name]: action
            for action, name in keys.items()
            if name
        }
        self._wake = wake
        self._presses: SimpleQueue[tuple[Action, int]] = SimpleQueue()
        self._down: dict[Action, int] = {}
        self._keyboard = _Keyboard()
        self._listener = keyboard.Listener(on_press=self._on_press)
        self._listener.start()
        self._listener.wait()

    def poll(self) -> tuple[set[Action], list[Action]]:
        """What is held, and what has been pressed since the last call. Raises `HotkeyError` if the desktop has gone."""
        if not self._listener.is_alive():
            raise HotkeyError("the desktop has stopped reporting keys")
        pressed = []
        while not self._presses.empty():
            action, code = self._presses.get()
            if action not in self._down:  # Or else it is the keyboard repeating.
                pressed.append(action)
            self._down[action] = code
        self._down = {action: code for action, code in self._down.items() if self._keyboard.is_down(code)}
        return set(self._down), pressed

    def close(self) -> None:
        if self._listener.is_alive():
            self._listener.stop()

    def _on_press(self, key: Any) -> None:
        action = self._actions.get(self._listener.canonical(key) if getattr(key, "char", None) else key)
        if action and (code := getattr(key, "value", key).vk) is not None:
            self._presses.put((action, code))
            self._wake()


# pynput cannot tell whether a key is down, but the system's library underneath it can. `code` is pynput's `vk`.
if sys.platform == "win32":

    class _Keyboard:
        def is_down(self, code: int) -> bool:
            import ctypes

            return bool(ctypes.windll.user32.GetAsyncKeyState(code) & 0x8000)

elif sys.platform == "darwin":

    class _Keyboard:
        def __init__(self) -> None:
            import Quartz

            self._quartz = Quartz
            if not Quartz.CGPreflightListenEventAccess():
                raise HotkeyError("macOS allows hotkeys only once this program is listed under Input Monitoring")

        def is_down(self, code: int) -> bool:
            return bool(self._quartz.CGEventSourceKeyState(self._quartz.kCGEventSourceStateHIDSystemState, code))

else:

    class _Keyboard:
        def __init__(self) -> None:
            from Xlib import display, error  # type: ignore[import-untyped]

            self._display, self._closed = display.Display(), error.ConnectionClosedError
            if not self._display.has_extension("RECORD"):
                raise HotkeyError("this X server does not allow hotkeys: its RECORD extension is off")

        def is_down(self, code: int) -> bool:
            try:
                byte, bit = divmod(self._display.keysym_to_keycode(code), 8)
                return bool(self._display.query_keymap()[byte] >> bit & 1)
            except self._closed:
                return False
