"""Estimates sizes in tokens, before a server has counted them."""

BYTES_PER_TOKEN = 3.5  # on the safe side for code; the server's own count corrects it after every reply
TOKENS_PER_LINE = 13  # of code, as a call's JSON holds it
_TOKENS_PER_BLOCK = 25


def estimate_tokens(text: str) -> int:
    size = len(text.encode(errors="replace"))
    beyond_ascii = size - len(text)  # counted twice: other scripts take more tokens for their bytes
    weighted_size = size + beyond_ascii + text.count("\n")
    return int(weighted_size / BYTES_PER_TOKEN) + _TOKENS_PER_BLOCK


def rounded(number: int) -> str:
    """Write an estimate, rounded down to two significant figures and to at least a multiple of ten."""
    number = max(number, 0)
    dropped_digits = max(len(str(number)) - 2, 1)
    remainder = number % 10**dropped_digits
    return f"{number - remainder:,}"
