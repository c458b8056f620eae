"""How servers and models differ, as data. Each row says who is known to need it."""

import re
from typing import NamedTuple

from l2mac_tui.journal.records import ModelInfo

# The ways to say that a request does not fit in the window.
OVERFLOW_WORDS = (
    r"(prompt|input|request) (is |was )?too (long|large) ?(:|for (the )?(requested )?model|\.|$)",  # Anthropic, Bedrock
    r"context[ _]length[ _]exceeded|input tokens exceed",  # OpenAI
    r"maximum (context|prompt) length",  # vLLM, OpenRouter, Mistral, xAI
    r"(exceeds?|longer than|larger than|greater than) (the )?(model'?s? )?(available |maximum |max )?"
    r"(context|model length)",  # llama.cpp, Ollama, Together
    r"exceed_context_size",  # llama.cpp
    r"context length of only|context size has been exceeded",  # LM Studio
    r"exceeds the maximum number of tokens",  # Gemini
    r"too many (input|total text) (tokens|bytes)",  # Bedrock
    r"reduce the length of the messages",  # Groq
    r"exceeded model token limit",  # Kimi
    r"prompt token count of \d+ exceeds",  # GitHub Copilot
    r"context window exceeds limit",  # MiniMax
    r"prompt exceeds max length",  # Z.ai
    r"range of input length should be",  # Alibaba
)
# Where such a message names the window, which is the group.
WINDOW_WORDS = (
    r"(?:tokens > |context limit: [\d +]+> )(\d[\d,]*)",  # Anthropic
    r"(?:context|prompt) length (?:is|of only|of) (\d[\d,]*)",  # vLLM, OpenRouter, LM Studio, xAI
    r"(?:tokens allowed \(?|context (?:size|length) \()(\d[\d,]*)",  # Gemini, llama.cpp, Together
    r"(?:configured limit|model length|exceeds the limit) of (\d[\d,]*)",  # OpenAI, vLLM, GitHub Copilot
    r"model with (\d[\d,]*) maximum context",  # Mistral
    r"model token limit: (\d[\d,]*)",  # Kimi
    r"should be \[1, (\d+)\]",  # Alibaba
)
# An error inside a stream comes with the status 200. Its type or code tells which status it would have had outside.
# The first match counts, since OpenAI gives a wrong key the type of any bad request.
STATUS_BY_NAME = (
    (r"rate.?limit|too.?many.?requests|throttl|resource.?exhausted|no.?capacity", 429),
    (r"overloaded", 529),
    (r"api_error|server.?error|time.?out|unavailable|internal|StreamError|bad.?gateway|deadline", 500),
    (r"authentication|unauthenticated|unauthori[sz]ed|invalid.?api.?key", 401),
    (r"permission|forbidden|access.?denied", 403),
    (r"not.?found", 404),
    (r"too.?large", 413),
    (r"invalid|validation|bad.?request|unsupported|content.?filter|policy", 400),
)
# Refusals of an optional field that do not spell its name.
FIELD_BY_WORDS = (
    (r"adaptive thinking is not supported", "thinking"),  # Claude 4.5, under a name that does not show it
    (r"does not support thinking", "reasoning_effort"),  # Ollama
)
# Mistral's API and vLLM say the first, and Mistral's chat templates the second. They want a reply after each result.
WANTS_A_REPLY_WORDS = r"role '?user'? after role '?tool|roles must alternate.{0,80}tool"

_CLAUDE_WITHOUT_ADAPTIVE_THINKING = re.compile(r"claude-(3|\w+-4(-[015]|-\d{8}|@|$))")
_CLAUDE_AT_A_GATEWAY = re.compile(r"claude|anthropic/", re.IGNORECASE)
_OLLAMA_CLOUD_NAME = re.compile(r"[:-]cloud$")


class _UsualWindow(NamedTuple):
    tokens: int
    names: str  # how the models' names start, at any address
    providers: tuple[str, ...] = ()  # those whose own service has nothing smaller, under whatever name


# For models whose window is stated nowhere. An open model is not here, since it may run with any window.
_USUAL_WINDOWS = (
    _UsualWindow(200_000, "claude-", ("anthropic", "bedrock", "vertex", "foundry")),
    _UsualWindow(1_000_000, "gemini-", ("gemini",)),
    _UsualWindow(128_000, r"gpt-\d|o\d(-|$)", ("openai", "openai-chat", "azure")),
)
OLLAMA_WINDOW = 4096  # its default on a machine with little memory


def usual_window(name: str, provider: str, *, is_own_service: bool) -> int | None:
    for usual in _USUAL_WINDOWS:
        if re.match(usual.names, name) or (is_own_service and provider in usual.providers):
            return usual.tokens
    return None


def claude_thinks_adaptively(name: str) -> bool:
    return not _CLAUDE_WITHOUT_ADAPTIVE_THINKING.search(name)


def is_cached_only_on_request(model: ModelInfo) -> bool:
    """Tell whether a Chat Completions request must ask for the cache, as it must for Claude under any alias."""
    return bool(_CLAUDE_AT_A_GATEWAY.search(model.name))


def is_in_ollamas_cloud(name: str, host: str) -> bool:
    return host == "ollama.com" or bool(_OLLAMA_CLOUD_NAME.search(name))
