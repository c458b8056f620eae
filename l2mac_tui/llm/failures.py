"""Works out what a server's error means, whichever API it speaks."""

import json
import re
from collections.abc import Mapping
from typing import get_args

from l2mac_tui.config.credentials import redact
from l2mac_tui.config.endpoints import Endpoint
from l2mac_tui.config.providers import Api
from l2mac_tui.config.settings import Effort
from l2mac_tui.llm import apis, quirks, reset_times
from l2mac_tui.llm.advice import advice_for, is_about_credentials
from l2mac_tui.llm.model_protocol import Json, ModelError, stated_tokens
from l2mac_tui.text import one_line

_OUT_OF_MONEY = re.compile(
    r"spend(ing)?[ _]limit|usage[ _]limit|credit balance|billing_|billing (hard|limit|is)|insufficient_quota",
    re.IGNORECASE,
)
_OVERFLOW = re.compile("|".join(quirks.OVERFLOW_WORDS), re.IGNORECASE)
_PROMPT_SIZE = re.compile(r"(\d+) (?:in the messages|input tokens|of text input)|context limit: (\d+) \+")
_REPLY_LIMIT = re.compile(r"max(imum)?[ _]?(completion|output|new)?[ _]?tokens", re.IGNORECASE)
_LARGE_NUMBER = re.compile(r"(?<![\w./,-])\d[\d,]{3,}+(?![\w-])")  # not a status code, and not a part of a name
_TOKENS_PER_MINUTE = re.compile(r"Request too large.{0,200}tokens per min.{0,20}Limit (\d{1,9})")
_AFFORDABLE_TOKENS = re.compile(r"can only afford (\d{1,9})")
_STALE_REASONING = re.compile(
    r"^messages.*(thinking|signature)|thought.signature|encrypted.content.*(verif|decrypt)|'reasoning' (item|was)",
    re.IGNORECASE,
)
_UNWANTED_FIELD = re.compile(
    r"support|unknown|unrecogni|not (permitted|allowed|valid)|extra|unexpected|invalid|verif", re.IGNORECASE
)
_TOOL_CHOICE = re.compile("tool.choice", re.IGNORECASE)
_LIST_OF_VALUES = re.compile(r"(?:supported|valid|allowed) (?:values|levels)(.*)", re.IGNORECASE)
_ABOUT_PICTURES = re.compile(r"image|multi-?modal|\bvision\b|mmproj", re.IGNORECASE)
_NOT_TAKEN = re.compile(
    r"(not|n't|only|no endpoints found that) support|unsupported (content|part|type|modal)|not an? (multi|vision)"
    r"|unknown variant|missing data|not (allowed|permitted|enabled)|text.only",
    re.IGNORECASE,
)
_ONLY_TEXT = re.compile(r"(content|output)\W* (must|should) be a (valid )?string", re.IGNORECASE)
_PICTURE_LIMIT = re.compile(r"(?:at most|up to|max(?:imum)?\b[a-z ]{0,40}):? (\d{1,3})\b(?! ?(?:MB|p))", re.IGNORECASE)

_PASSING_STATUSES = (429, 500, 529)
_SHORTEST_USEFUL_REPLY = 4000  # tokens
_LONGEST_SERVER_MESSAGE = 600  # characters
_LONGEST_CODE = 100  # characters


def error_in(event: Json) -> Json | None:
    """Return the error that an event of a stream reports, if any."""
    if event.get("error"):
        return {"error": event["error"]}
    response = event.get("response")
    if isinstance(response, dict) and response.get("error"):
        return {"error": response["error"]}
    if event.get("type") == "error":
        return event
    return None


def failure(status: int, body: object, headers: Mapping[str, str], endpoint: Endpoint, sent: Json) -> ModelError:
    """Return the error to raise for a server's answer to the request `sent`. `status` is 200 inside a stream."""
    error = _unwrap(body)
    message = _message_of(error, status)
    codes = " ".join(str(error[key])[:_LONGEST_CODE] for key in ("type", "code", "status") if error.get(key))
    if status == 200:
        status = _status_outside_a_stream(error, codes, message) or status

    # The wording comes before the status, since servers disagree on the status.
    if too_large := _account_limit_error(message):
        return too_large
    if status != 429 and (_OVERFLOW.search(message) or _OVERFLOW.search(codes)):
        return _overflow_error(message, error)
    if status == 413:  # too many bytes, and a picture has far more of those than its tokens suggest
        return _without_last_picture(message, sent) or _overflow_error(message, error)
    if status == 402 or _OUT_OF_MONEY.search(redact(json.dumps(error))):
        return ModelError("down", f"The account cannot spend more: {message}.", advice="Raise its limit, then resume.")
    if re.search(quirks.WANTS_A_REPLY_WORDS, message, re.IGNORECASE):
        return ModelError("roles", message)
    if status in (200, 400, 404, 415, 422, 500) and (no_pictures := _picture_error(message, sent)):
        return no_pictures
    if status in (200, 400, 404, 422) and "tool_choice" in sent and _TOOL_CHOICE.search(message):
        return ModelError("field", message, field="tool_choice")
    if status in (200, 400, 422):
        avoidable = _avoidable_error(message, error, endpoint.api, sent)
        if avoidable:
            return avoidable
    if status in (400, 415, 422) and _ABOUT_PICTURES.search(message):
        fewer = _without_last_picture(message, sent)
        if fewer:
            return fewer
    if _is_transient(status, codes, headers):
        return ModelError(
            "transient",
            f"The server is busy or failing: {message}.",
            retry_after=reset_times.seconds_to_wait(headers, error),
            is_overloaded=status in (429, 529),
        )
    model = str(sent.get("model", "MODEL"))
    advice = advice_for(status, message, endpoint, model)
    return ModelError("key" if is_about_credentials(status, message) else "permanent", advice)


def _status_outside_a_stream(error: Json, codes: str, message: str) -> int | None:
    """Return the status that an error gives for itself: by its name, as a number, or in its words."""
    named = _status_named(codes)
    if named in _PASSING_STATUSES:
        return named
    for key in ("code", "status", "status_code"):
        if re.fullmatch(r"[45]\d\d", str(error.get(key))):
            return int(error[key])
    in_words = _status_named(message)
    if not named and in_words in _PASSING_STATUSES:  # words such as "not found" could be about anything
        return in_words
    return named


def _status_named(name: str) -> int | None:
    for names, status in quirks.STATUS_BY_NAME:
        if re.search(names, name, re.IGNORECASE):
            return status
    return None


def _unwrap(body: object) -> Json:
    """Return the object that describes the error, whatever the server has wrapped it in."""
    if isinstance(body, list) and body:  # Google wraps it in a list
        body = body[0]
    if isinstance(body, dict) and body.get("error"):
        body = body["error"]
    if isinstance(body, dict):
        return body
    return {"message": body}


def _message_of(error: Json, status: int) -> str:
    text = str(error.get("message") or error.get("detail") or error.get("Message") or "no reason given")
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # the words of the provider behind OpenRouter
        text = f"{text}: {metadata['raw']}"
    message = one_line(redact(text), _LONGEST_SERVER_MESSAGE).rstrip(".")
    if message.startswith("<"):
        return f"status {status}, with a web page for an answer"
    return message


def _account_limit_error(message: str) -> ModelError | None:
    """Recognise a request that is too large for the account. No wait helps: each request must be smaller."""
    per_minute = _TOKENS_PER_MINUTE.search(message)
    if per_minute:
        return ModelError("overflow", message, window=stated_tokens(per_minute[1]))
    affordable = _AFFORDABLE_TOKENS.search(message)
    if affordable and int(affordable[1]) >= _SHORTEST_USEFUL_REPLY:
        return ModelError("reply_limit", message, window=int(affordable[1]))
    return None


def _overflow_error(message: str, error: Json) -> ModelError:
    window = error.get("n_ctx")
    for words in quirks.WINDOW_WORDS:
        if found := re.search(words, message):
            window = found[1]
            break
    prompt = None
    if found := _PROMPT_SIZE.search(message):
        prompt = int(found[1] or found[2])
    return ModelError("overflow", message, window=stated_tokens(window), prompt=prompt)


def _picture_error(message: str, sent: Json) -> ModelError | None:
    """Recognise a server that takes no pictures, or fewer than it was sent."""
    pictures_sent = apis.count_pictures(sent)
    if not pictures_sent:
        return None
    if _ABOUT_PICTURES.search(message):
        limit = _PICTURE_LIMIT.search(message)
        if limit and int(limit[1]) < pictures_sent:
            return ModelError("pictures", message, most_pictures=int(limit[1]))
        if _NOT_TAKEN.search(message):
            return ModelError("pictures", message)
    if _ONLY_TEXT.search(message):
        return ModelError("pictures", message)
    return None


def _without_last_picture(message: str, sent: Json) -> ModelError | None:
    pictures_sent = apis.count_pictures(sent)
    if not pictures_sent:
        return None
    return ModelError("last_picture", message, most_pictures=pictures_sent - 1)


def _avoidable_error(message: str, error: Json, api: Api, sent: Json) -> ModelError | None:
    """Recognise a refusal that a slightly different request would get past."""
    if _STALE_REASONING.search(message):
        return ModelError("stale", message)
    return _reply_limit_error(message, sent) or _effort_error(message, sent) or _field_error(message, error, api, sent)


def _reply_limit_error(message: str, sent: Json) -> ModelError | None:
    if not _REPLY_LIMIT.search(message):
        return None
    requested = _reply_limit_in(sent)
    numbers = [stated_tokens(number) for number in _LARGE_NUMBER.findall(message)]
    lower_limits = [number for number in numbers if number and number < requested]
    if not lower_limits:
        return None
    return ModelError("reply_limit", message, window=max(lower_limits))


def _reply_limit_in(sent: Json) -> int:
    for key, value in sent.items():
        if key.startswith("max_") and key.endswith("tokens"):
            return int(value)
    return 0


def _effort_error(message: str, sent: Json) -> ModelError | None:
    effort = _effort_in(sent)
    if not effort:
        return None
    levels = _efforts_listed_in(message)
    if levels and effort not in levels:
        return ModelError("effort", message, efforts=levels)
    if "output_config" in sent and "effort" in message:
        return ModelError("field", message, field="output_config")
    return None


def _effort_in(sent: Json) -> str | None:
    options = sent.get("output_config") or sent.get("reasoning") or {}
    return sent.get("reasoning_effort") or options.get("effort")


def _efforts_listed_in(message: str) -> tuple[str, ...]:
    listed = _LIST_OF_VALUES.search(message)
    if not listed:
        return ()
    return tuple(level for level in get_args(Effort) if re.search(rf"\b{level}\b", listed[1]))


def _field_error(message: str, error: Json, api: Api, sent: Json) -> ModelError | None:
    parameter = error.get("param")
    for words, field in quirks.FIELD_BY_WORDS:
        if re.search(words, message, re.IGNORECASE):
            parameter = field
    if not parameter and not _UNWANTED_FIELD.search(message):
        return None
    for field in apis.OPTIONAL_FIELDS[api]:
        is_named = parameter == field or _mentions_field(message, field)
        if is_named and apis.without_fields(sent, [field]) != sent:
            return ModelError("field", message, field=field)
    return None


def _mentions_field(message: str, field: str) -> bool:
    name = re.escape(field)
    if "_" in field or "." in field:
        return bool(re.search(rf"\b{name}\b", message))
    # A field whose name is an ordinary word must be quoted, or be part of a path.
    return bool(re.search(rf"(^|['\"`.]){name}\b", message))


def _is_transient(status: int, codes: str, headers: Mapping[str, str]) -> bool:
    if status in (401, 403):  # no wait makes a key good, whatever else the server says
        return False
    should_retry = headers.get("x-should-retry")
    if should_retry in ("true", "false"):
        return should_retry == "true"
    if status in (408, 409, 429):
        return True
    if status >= 500 and status != 501:
        return True
    # A gateway may pass such an error on under a status of its own.
    return _status_named(codes) in _PASSING_STATUSES
