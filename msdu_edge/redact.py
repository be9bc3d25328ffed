"""Keeping camera passwords out of everything that we print or write."""

import re

_SECRET_KEY = r"[\w-]*(?:pass|pwd|pw\b|psw|token|secret|key|auth|sig|credential)[\w-]*"
_RULES = (
    # From the scheme to the last @: passwords are often pasted without being escaped.
    (re.compile(r"(?<=://).*@", re.S), "***@"),
    (re.compile(r"(?<![\w*/])(?:\w+:/)?[\w.-]+:(?!//)\S*@(?=[\w\[])"), "***@"),
    (re.compile(rf"""(?i)\b({_SECRET_KEY}\s*=\s*)("[^"]*"|'[^']*'|[^\s&]*)"""), r"\1***"),
)


def redact(text: str) -> str:
    """Hide the user and password of a URL, and the values of parameters that look secret."""
    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    return text
