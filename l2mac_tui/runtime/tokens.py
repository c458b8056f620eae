"""Sizes in tokens, before a server has counted them."""

BYTES_PER_TOKEN = 3.5  # on the safe side for code; the server's own count corrects it after every reply
_TOKENS_PER_BLOCK = 25


def estimate_tokens(text: str) -> int:
    size = len(text.encode(errors="replace"))
    beyond_ascii = size - len(text)  # counted twice: other scripts take more tokens for their bytes
    return int((size + beyond_ascii + text.count("\n")) / BYTES_PER_TOKEN) + _TOKENS_PER_BLOCK
