"""Content digests for stored identities. A change here invalidates recordings and study logs."""

import hashlib
import json
from typing import Any


def compute_digest(content: bytes, length: int = 24) -> str:
    """Returns the first `length` hexadecimal digits of the SHA-256 of `content`."""
    return hashlib.sha256(content).hexdigest()[:length]


def compute_json_digest(value: Any, length: int = 20) -> str:
    """Returns the digest of a JSON-serializable `value`, independent of the order of its keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return compute_digest(text.encode(), length)
