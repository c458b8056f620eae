"""Where a provider's requests go and which key goes with them, known without importing an SDK."""

import ipaddress
import os
import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from l2mac_tui.config.providers import BUILT_IN, CLOUDS, DEFAULT_PROVIDER, Api, OwnProvider
from l2mac_tui.config.settings import Settings
from l2mac_tui.errors import Refusal

_EXTRAS = {"bedrock": "botocore", "vertex": "google.auth"}
# The clouds also find credentials in files and on the machine. These show that the user means to use one.
_SIGNS_OF_USE = {
    "anthropic": ("ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID"),
    "bedrock": ("AWS_PROFILE",),
    "vertex": ("ANTHROPIC_VERTEX_PROJECT_ID",),
}
_OTHERS_MODELS = {"gpt-": "openai", "gemini-": "gemini"}


@dataclass(frozen=True)
class Endpoint:
    provider: str
    api: Api
    address: str  # empty: the SDK's own
    is_default_address: bool
    key_variables: tuple[str, ...]
    own: OwnProvider | None = None

    @property
    def key_variable(self) -> str:
        """The one that is set, or else the one to set."""
        return next((name for name in self.key_variables if os.environ.get(name)), "".join(self.key_variables[:1]))

    @property
    def is_this_machine(self) -> bool:
        return _is_this_machine(urlsplit(self.address).hostname or "")

    @property
    def is_in_the_clear(self) -> bool:
        """Whether others on the network could read what is sent. No credentials are then."""
        return self.address.lower().startswith("http:") and not self.is_this_machine

    @property
    def key(self) -> str:
        """The one to send."""
        return "" if self.is_in_the_clear else os.environ.get(self.key_variable, "").strip()

    @property
    def has_credentials(self) -> bool:
        if os.environ.get(self.key_variable, "").strip() or any(
            map(os.environ.get, _SIGNS_OF_USE.get(self.provider, ()))
        ):
            return True
        profiles = Path(os.environ.get("ANTHROPIC_CONFIG_DIR") or Path.home() / ".config/anthropic")
        return self.provider == DEFAULT_PROVIDER and any(profiles.glob("configs/*.json"))

    @property
    def models(self) -> tuple[str, ...]:
        return self.own.models if self.own else BUILT_IN[self.provider].models


def _given_address(provider: str, settings: Settings) -> str | None:
    return settings.base_url if provider == settings.provider else settings.addresses.get(provider)


def endpoint_of(provider: str, settings: Settings) -> Endpoint:
    given = _given_address(provider, settings)
    if own := settings.providers.get(provider):
        keys = (own.key_variable,) if own.key_variable else ()
        return Endpoint(provider, own.api, _for_sdk(given or own.base_url, own.api), False, keys, own)
    known = BUILT_IN[provider]
    address = given or _from_environment(provider) or settings.found_addresses.get(provider) or known.address
    if provider == "ollama" and "://" not in address:  # OLLAMA_HOST is often a bare host
        address = f"http://{address}" if ":" in address else f"http://{address}:11434"
    if (
        provider == "azure"
        and (parts := urlsplit(address)).netloc
        and parts.path.strip("/").split("/")[0] in ("", "openai")
    ):
        address = f"{parts.scheme}://{parts.netloc}/openai/v1"  # the portal shows the resource, or a whole request
    address = address if provider in CLOUDS else _for_sdk(address, known.api)
    return Endpoint(provider, known.api, address, address == _for_sdk(known.address, known.api), known.keys)


def _from_environment(provider: str) -> str:
    return os.environ.get(BUILT_IN[provider].address_variable, "").strip() if provider in BUILT_IN else ""


def remembering_addresses(settings: Settings, choices: Iterable[str]) -> Settings:
    """So that a resume from another shell does not send a gateway's key to the provider's own address."""
    for provider in {settings.split(choice)[0] for choice in choices}:
        if _from_environment(provider) and not _given_address(provider, settings):
            found = settings.found_addresses | {provider: endpoint_of(provider, settings).address}
            with suppress(Refusal):  # one with a password in it is not stored
                settings = settings.changed({"found_addresses": found})
    return settings


def _for_sdk(address: str, api: Api) -> str:
    """People paste a server's root, its /v1, or a whole request's address."""
    for route in ("/", "/chat/completions", "/responses", "/messages"):
        address = address.removesuffix(route)
    if api == "messages":
        return address.removesuffix("/v1")
    return f"{address}/v1" if address and not urlsplit(address).path else address


def offered(settings: Settings) -> list[Endpoint]:
    """The providers that the user seems to have."""
    endpoints = [endpoint_of(name, settings) for name in (*BUILT_IN, *settings.providers) if name != "openai-chat"]
    return [
        endpoint
        for endpoint in endpoints
        if endpoint.has_credentials or not (endpoint.is_default_address or (endpoint.own and endpoint.key_variables))
    ]


def check_usable(choice: str, settings: Settings) -> None:
    """Refuses a model that cannot work, as far as that shows without asking its server."""
    provider, name = settings.split(choice)
    endpoint = endpoint_of(provider, settings)
    if (module := _EXTRAS.get(provider)) and not (find_spec(module.partition(".")[0]) and find_spec(module)):
        install = shlex.join([sys.executable, "-m", "pip", "install", f"anthropic[{provider}]"])
        raise Refusal(f"{provider} needs more packages. Install them with: {install}")
    if endpoint.key_variable in settings.env:
        raise Refusal(f"--env: {endpoint.key_variable} is this run's own credential, which no process is given.")
    if endpoint.is_in_the_clear and provider in CLOUDS:
        raise Refusal(f"Your {provider} credentials would go to {endpoint.address} unencrypted. Use an https address.")
    if provider == "azure" and not endpoint.address:
        raise Refusal("azure needs the address of your resource. Set AZURE_OPENAI_ENDPOINT, or give --base-url.")
    if provider == DEFAULT_PROVIDER and endpoint.is_default_address:
        if meant := next((other for start, other in _OTHERS_MODELS.items() if name.startswith(start)), None):
            raise Refusal(f"Anthropic has no model {name}. Name its provider too: {meant}:{name}")
        if not endpoint.has_credentials:
            raise Refusal(_no_credentials(settings))
    is_keyless = provider in ("ollama", "bedrock", "vertex") or not (endpoint.is_default_address or endpoint.own)
    if endpoint.key_variables and not endpoint.has_credentials and (not is_keyless or provider == "foundry"):
        local = "" if endpoint.own or provider in CLOUDS else ", or give --base-url for a local server"
        raise Refusal(f"No credentials for {provider}. Set {endpoint.key_variable}{local}.")


def _no_credentials(settings: Settings) -> str:
    if other := next(iter(offered(settings)), None):
        model = f"{other.provider}:{other.models[0] if other.models else 'MODEL'}"
        return f"ANTHROPIC_API_KEY is not set, but {other.provider} is set up. Use it with: --model {model}"
    return (
        "No credentials. Set ANTHROPIC_API_KEY or another provider's key, give --base-url for a local server, "
        "or try: l2mac-tui demo"
    )


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
