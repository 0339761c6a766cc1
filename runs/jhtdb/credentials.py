"""The JHTDB token. It travels in the URL, so it has to be taken out of whatever may quote a request."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote_plus

from eddywall.runs.jhtdb import TOKEN_VARIABLE

HTTP_LOGGERS = ("urllib3.connection", "urllib3.connectionpool", "urllib3.response")


@dataclass(frozen=True)
class Token:
    secret: str = field(repr=False)

    @property
    def is_for_testing(self) -> bool:
        return self.secret.startswith("edu.jhu.pha.turbulence.testing")

    def hide(self, text: str) -> str:
        """`text` without the token, and without any URL."""
        text = re.sub(r"\S*(://|token=)\S*", "<url>", text)
        return text.replace(self.secret, "<token>").replace(quote_plus(self.secret), "<token>")

    @contextmanager
    def hidden_from_logs(self) -> Iterator[None]:
        def censor(record: logging.LogRecord) -> bool:
            record.msg, record.args, record.exc_info = self.hide(record.getMessage()), (), None
            return True

        for name in HTTP_LOGGERS:
            logging.getLogger(name).addFilter(censor)
        try:
            yield
        finally:
            for name in HTTP_LOGGERS:
                logging.getLogger(name).removeFilter(censor)


def read_token(file: Path | None) -> Token:
    """From `file`, or else the environment. Errors do not name the file, in case the token was typed in its place."""
    try:
        text = os.environ.get(TOKEN_VARIABLE, "") if file is None else file.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise ValueError(f"--token-file: cannot read the file: {error.strerror}") from None
    if file is None and not text:
        raise ValueError(f"JHTDB needs a token: set {TOKEN_VARIABLE}, or pass --token-file")
    if not re.fullmatch(r"[!-~]{1,256}", text.strip()):
        raise ValueError(f"{'--token-file' if file else TOKEN_VARIABLE}: should hold the token and nothing else")
    return Token(text.strip())
