"""What to tell the user about a server's error that no retry will fix."""

import re

from l2mac_tui.config.endpoints import Endpoint
from l2mac_tui.config.providers import BUILT_IN
from l2mac_tui.llm import apis

_ABOUT_CREDENTIALS = re.compile(r"api.?key|security token|signature", re.IGNORECASE)
_UNKNOWN_ROUTE = re.compile(r"unexpected endpoint|unknown (route|endpoint|path)", re.IGNORECASE)


def is_about_credentials(status: int, message: str) -> bool:
    return status == 401 or (status in (400, 403) and bool(_ABOUT_CREDENTIALS.search(message)))


def advice_for(status: int, message: str, endpoint: Endpoint, model: str) -> str:
    """Say what happened, and then what to do."""
    if is_about_credentials(status, message):
        return _credentials_advice(message, endpoint)
    if status == 403:
        return f"The server forbids this ({message}). Check that your account, region and network may use {model}."
    if status in (404, 405, 501) or _UNKNOWN_ROUTE.search(message):
        advice = f"The server found nothing ({message}). Check --model and --base-url."
        if endpoint.is_default_address or "model" in message.lower():
            return advice
        return f"{advice} {_other_api_advice(endpoint, model)}"
    return f"The server refused the request ({status}): {message}."


def _credentials_advice(message: str, endpoint: Endpoint) -> str:
    if endpoint.is_unencrypted:
        return (
            f"The server wants a key ({message}), and none is sent to another machine over plain http. "
            "Use its https address, or reach it through `ssh -L`."
        )
    if endpoint.provider in ("bedrock", "vertex") and not endpoint.key:
        source = "your cloud credentials"
    elif endpoint.has_entered_key:
        source = "the key that you entered"
    elif endpoint.key_variable:
        source = endpoint.key_variable
    else:
        source = f"key_variable under [providers.{endpoint.provider}]"
    return f"The server refused the credentials ({message}). Check {source}."


def _other_api_advice(endpoint: Endpoint, model: str) -> str:
    """Suggest the flags for the API that the server is most likely to speak instead."""
    root = endpoint.address.removesuffix("/v1")
    if endpoint.api == "chat":
        provider = "anthropic"
        address = root
    else:
        provider = "openai-chat"
        address = f"{root}/v1"
    built_in = BUILT_IN[provider]
    return (
        f"If it speaks {apis.NAMES[built_in.api]}, use: --model {provider}:{model} --base-url {address} "
        f"(for the planner's or an instruction's model, change that one's prefix and set {built_in.address_variable})"
    )
