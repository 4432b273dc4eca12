"""Groups: parties whose members hear each other anywhere."""

import hmac
import unicodedata
import uuid
from dataclasses import dataclass, field

from engine_voip.base.errors import InputError
from engine_voip.base.targets import GroupKind, check_group

MAX_GROUPS = 128


@dataclass(frozen=True, eq=False)
class Group:
    """Its `id` identifies it: whether names must differ is up to the front. It goes when empty, unless `lasting`."""

    name: str
    kind: GroupKind = GroupKind.NORMAL
    password: str | None = field(default=None, repr=False)
    lasting: bool = False
    id: uuid.UUID = field(default_factory=uuid.uuid4)

    def __post_init__(self) -> None:
        check_group(self.name, self.password)
        if self.kind not in tuple(GroupKind):
            raise InputError(f"a group's kind is one of {', '.join(GroupKind)}, not {self.kind!r}")
        object.__setattr__(self, "kind", GroupKind(self.kind))

    def admits(self, password: str | None) -> bool:
        """Whether `password` lets a player in. A group with no password accepts any."""
        if self.password is None or password is None:
            return self.password is None
        # Keyboards differ in whether an accent is one character or two.
        both = (unicodedata.normalize("NFC", text) for text in (password, self.password))
        return hmac.compare_digest(*(text.encode(errors="surrogatepass") for text in both))
