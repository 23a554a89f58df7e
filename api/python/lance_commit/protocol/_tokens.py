"""The token that goes with each request: a fixed one, or one that is renewed."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import AuthenticationError, InvalidInputError


def _checked(text: object, source: str) -> str:
    if not isinstance(text, str) or not re.fullmatch(r"[!-~]+", text.strip()):
        raise AuthenticationError(f"{source}: expected a token alone on one line")
    return text.strip()


class Token:
    """Safe across threads. It can be pickled if its callback can."""

    def __init__(self, source: str | Path | Callable[[], str] | None) -> None:
        self._source = source
        self._given: str | None = None  # by the callback, and not refused since

    def __reduce__(self) -> tuple[Any, ...]:
        return Token, (self._source,)

    def get(self) -> str | None:
        source = self._source
        if isinstance(source, Path):
            try:
                return _checked(source.read_text(encoding="utf-8-sig"), str(source))
            except (OSError, UnicodeError) as error:
                # A decoding error would quote the file.
                cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
                raise AuthenticationError(f"cannot read the token in {source}: {cause}") from None
        if callable(source):
            given = self._given = self._given or _checked(source(), "the token callback")
            return given
        return source

    def renew(self, refused: str | None) -> bool:
        """After a 401. Returns whether there is another token to try."""
        if self._given == refused:
            self._given = None
        return self.get() != refused


def find_token(token: str | Callable[[], str] | None, file: str | os.PathLike[str] | None) -> Token:
    if token and file:
        raise InvalidInputError("give a token or a token_file, not both")
    if not token and (file := file or os.environ.get("LANCE_COMMITD_BEARER_FILE")):
        return Token(Path(file).expanduser().absolute())
    return Token(token or os.environ.get("LANCE_COMMITD_TOKEN"))
