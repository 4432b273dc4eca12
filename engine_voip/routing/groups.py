"""Groups: parties whose members hear each other anywhere."""

import hmac
import unicodedata
import uuid
from dataclasses import dataclass, field

from engine_voip.base.errors import InputError
from engine_voip.base.players import check_name
from engine_voip.base.targets import GroupKind

MAX_GROUPS = 128
MAX_GROUP_NAME = 24
MAX_PASSWORD = 64


@dataclass(frozen=True, eq=False)
class Group:
    """Its `id` identifies it: whether names must differ is up to the front. It goes when empty, unless `lasting`."""

    name: str
    kind: GroupKind = GroupKind.NORMAL
    password: str | None = field(default=None, repr=False)
    lasting: bool = False
    id: uuid.UUID = field(default_factory=uuid.uuid4)

    def __post_init__(self) -> None:
        if not check_name(self.name, "group name", MAX_GROUP_NAME).strip():
            raise InputError("a group needs a name")
        if self.kind not in tuple(GroupKind):
            raise InputError(f"a group's kind is one of {', '.join(GroupKind)}, not {self.kind!r}")
        object.__setattr__(self, "kind", GroupKind(self.kind))
        if self.password is not None and not (isinstance(self.password, str) and len(self.password) <= MAX_PASSWORD):
            raise InputError(f"a group's password is text of at most {MAX_PASSWORD} characters")

    def admits(self, password: str | None) -> bool:
        """Whether `password` lets a player in. A group with no password accepts any."""
        if self.password is None or password is None:
            return self.password is None
        # Keyboards differ in whether an accent is one character or two.
        both = (unicodedata.normalize("NFC", text) for text in (password, self.password))
        return hmac.compare_digest(*(text.encode(errors="surrogatepass") for text in both))
