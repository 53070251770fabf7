"""The `format` and `version` header that every stored file has."""

import dataclasses
import json
import os
from typing import Any


@dataclasses.dataclass(frozen=True)
class FileFormat:
    """A versioned file format.

    Attributes:
        name: The value of the header's `format` key, such as "gqsim-model".
        version: The version that this release writes. It reads versions 1 to `version`.
    """

    name: str
    version: int

    @property
    def header(self) -> dict[str, Any]:
        """The keys that start a new file."""
        return {"format": self.name, "version": self.version}

    def parse_header(self, content: bytes | str, path: str | os.PathLike[str]) -> dict[str, Any]:
        """Parses the JSON object that has the header keys, and returns all of its keys.

        Args:
            content: The JSON text of the object.
            path: The file that `content` was read from, for error messages.

        Raises:
            ValueError: `content` is not a JSON object of this format, or its version is newer.
        """
        try:
            document = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} is not a {self.name} file: invalid JSON ({error}).") from None
        if not isinstance(document, dict) or document.get("format") != self.name:
            raise ValueError(f'{path} is not a {self.name} file: "format" must be "{self.name}".')
        if (version := document.get("version")) not in range(1, self.version + 1):
            raise ValueError(
                f"{path} has {self.name} format version {version!r}, and this release reads up to "
                f"version {self.version}. Upgrade gqsim-cirq."
            )
        return document
