"""Routes' keys, encrypted at rest under a key derived from the secret key."""

import base64
import json
from dataclasses import asdict, dataclass, field

from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac

# They name the app to a gateway, and a model may well say the same words.
PUBLIC_HEADERS = ("x-title", "x-openrouter-title", "http-referer", "referer", "origin")


class KeyLost(Exception):
    """The secret key is no longer the one that encrypted these credentials."""


@dataclass(frozen=True, repr=False)
class Credentials:
    api_key: str = ""
    headers: dict[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.api_key or self.headers)

    def as_headers(self) -> dict[str, str]:
        return ({"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}) | self.headers

    @property
    def secrets(self) -> list[str]:
        """What must be masked. A provider may echo a header's token without its scheme."""
        values = [self.api_key, *(value for name, value in self.headers.items() if name.lower() not in PUBLIC_HEADERS)]
        return [part for value in values if value for part in dict.fromkeys([value, value.split()[-1]])]


def seal(credentials: Credentials) -> str:
    if not credentials:
        return ""
    return _fernet().encrypt(json.dumps(asdict(credentials)).encode()).decode()


def unseal(sealed: str) -> Credentials:
    try:
        return Credentials(**json.loads(_fernet().decrypt(sealed))) if sealed else Credentials()
    except InvalidToken:
        raise KeyLost from None


def _fernet() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(salted_hmac("lineup.vault", "routes", algorithm="sha256").digest()))
