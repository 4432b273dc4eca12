"""Why a server cannot be joined, and what to do about it."""

from engine_voip.base.errors import VoipError
from engine_voip.compat.ioquake3.match import plain


class JoinError(VoipError):
    """The server did not let us in, or did not keep us. If `passing`, a later try may succeed with nothing changed."""

    def __init__(self, message: str, *, passing: bool = False) -> None:
        super().__init__(message)
        self.passing = passing


LEGACY = (
    "the server uses the legacy packet format, which carries no voice: its admin must run ioquake3 with"
    " +set com_legacyprotocol 0 (Debian's openarena-server needs this)"
)
VOICELESS = "the server has voice switched off: its admin must restart it with +set sv_voip 1"
SPEEX = "the server is from the Speex era, before 2016, and we speak Opus: its admin must update ioquake3"
PURE = (
    "the server is pure (sv_pure 1) and wants proof of the game's files: give the game's folder with --game-dir"
    " (game_dir in Python), or have its admin set sv_pure 0"
)
PASSWORD = "the server wants a password, and ours is missing or wrong: give it with --password (password in Python)"
FULL = "the server is full: try later, give its private-slot password with --password, or have sv_maxclients raised"


def silence(seconds: float) -> JoinError:
    advice = "check the address and port, that the server is running, and that UDP gets through"
    return JoinError(f"the server did not answer for {seconds:g} s: {advice}", passing=True)


def refusal(text: str) -> JoinError:
    """What the server's answer to `connect` means. It is free text, so anything unknown is passed on."""
    reason = plain(text)
    if "password" in reason.lower():
        return JoinError(PASSWORD)
    if "is full" in reason.lower():
        return JoinError(FULL, passing=True)
    # A restarted server has forgotten our challenge, and a game may still remember our earlier self.
    passing = "challenge" in reason.lower() or "duplicate guid" in reason.lower()
    return JoinError(f"the server refused us: {reason}", passing=passing)


def dismissal(text: str, missing_paks: list[str]) -> JoinError:
    """What the server's `disconnect` command means. We come back after a shutdown, but never after a kick."""
    reason = plain(text)
    if "pure" in reason.lower():
        return impure(missing_paks)
    passing = reason.lower().startswith(("server ", "received signal", "timed out", "lost reliable", "killserver"))
    return JoinError(f"the server dropped us: {reason or 'it gave no reason'}", passing=passing)


def impure(missing_paks: list[str]) -> JoinError:
    names = ", ".join(f"{plain(name)}.pk3" for name in missing_paks[:8]) + (" and more" if missing_paks[8:] else "")
    cure = f"add the server's {names} to it" if names else "use the same version of the game as the server"
    return JoinError(f"the server is pure, and the files in the game's folder do not satisfy it: {cure}")
