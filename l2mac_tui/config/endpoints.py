"""Works out where a provider's requests go and which key goes with them, without importing an SDK."""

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

from l2mac_tui.config.agent_commands import ACP, check_command
from l2mac_tui.config.credentials import entered_key
from l2mac_tui.config.providers import BUILT_IN, CLOUDS, DEFAULT_PROVIDER, OLLAMA_PORT, Api, OwnProvider
from l2mac_tui.config.settings import Settings
from l2mac_tui.errors import MissingKey, Refusal
from l2mac_tui.text import one_line

# The module that each provider needs from an optional extra of the Anthropic SDK.
_EXTRA_MODULES = {"bedrock": "botocore", "vertex": "google.auth"}
# These providers also find credentials in files and on the machine. The variables show that the user means to use one.
_SIGNS_OF_USE = {
    "anthropic": ("ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID"),
    "bedrock": ("AWS_PROFILE",),
    "vertex": ("ANTHROPIC_VERTEX_PROJECT_ID",),
}
_PROVIDERS_BY_MODEL_PREFIX = {"gpt-": "openai", "gemini-": "gemini"}


@dataclass(frozen=True)
class Endpoint:
    provider: str
    api: Api
    address: str  # empty to use the SDK's default
    is_default_address: bool
    key_variables: tuple[str, ...]
    own: OwnProvider | None = None  # set for a provider that the user added

    @property
    def key_variable(self) -> str:
        """Return the key variable that is set, or else the one that the user should set."""
        for name in self.key_variables:
            if os.environ.get(name):
                return name
        if self.key_variables:
            return self.key_variables[0]
        return ""

    @property
    def server(self) -> str:
        """Name where requests go."""
        return self.address or self.provider

    @property
    def host(self) -> str:
        return urlsplit(self.address).hostname or ""

    @property
    def is_this_machine(self) -> bool:
        return _is_this_machine(self.host)

    @property
    def is_own_service(self) -> bool:
        """Tell whether the provider itself answers, and not some server that speaks its API."""
        if self.own:
            return False
        return self.is_default_address or self.provider not in ("anthropic", "openai", "openai-chat", "ollama")

    @property
    def is_unencrypted(self) -> bool:
        """Tell whether others on the network could read what is sent."""
        return self.address.lower().startswith("http:") and not self.is_this_machine

    @property
    def key(self) -> str:
        """Return the key to send. None is sent where others could read it."""
        if self.is_unencrypted:
            return ""
        return entered_key(self.server) or _variable(self.key_variable)

    @property
    def has_entered_key(self) -> bool:
        """Tell whether its key was typed on the screen, so that its SDK cannot find it."""
        return bool(entered_key(self.server))

    @property
    def has_credentials(self) -> bool:
        if self.has_entered_key or _variable(self.key_variable):
            return True
        if any(os.environ.get(name) for name in _SIGNS_OF_USE.get(self.provider, ())):
            return True
        return self.provider == DEFAULT_PROVIDER and _has_anthropic_profile()

    @property
    def models(self) -> tuple[str, ...]:
        if self.own:
            return self.own.models
        if self.provider == ACP:
            return ()
        return BUILT_IN[self.provider].models

    @property
    def choices(self) -> list[str]:
        """Return its models as `--model` takes them or, if it names none, only its prefix."""
        prefix = "" if self.provider == DEFAULT_PROVIDER else f"{self.provider}:"
        return [prefix + name for name in self.models or ("",)]


def endpoint_of(provider: str, settings: Settings) -> Endpoint:
    if provider in settings.providers:
        return _own_endpoint(provider, settings)
    if provider == ACP:  # the agent has its own address and login
        return Endpoint(provider, "messages", address="", is_default_address=True, key_variables=())
    return _built_in_endpoint(provider, settings)


def _own_endpoint(provider: str, settings: Settings) -> Endpoint:
    own = settings.providers[provider]
    address = _given_address(provider, settings) or own.base_url
    key_variables = (own.key_variable,) if own.key_variable else ()
    return Endpoint(
        provider=provider,
        api=own.api,
        address=_sdk_address(address, own.api),
        is_default_address=False,
        key_variables=key_variables,
        own=own,
    )


def _built_in_endpoint(provider: str, settings: Settings) -> Endpoint:
    built_in = BUILT_IN[provider]
    address = (
        _given_address(provider, settings)
        or _address_in_environment(provider)
        or settings.found_addresses.get(provider)
        or built_in.address
    )
    if provider == "ollama":
        address = _ollama_address(address)
    if provider == "azure":
        address = _azure_address(address)
    if provider not in CLOUDS:
        address = _sdk_address(address, built_in.api)
    return Endpoint(
        provider=provider,
        api=built_in.api,
        address=address,
        is_default_address=address == _sdk_address(built_in.address, built_in.api),
        key_variables=built_in.key_variables,
    )


def _given_address(provider: str, settings: Settings) -> str | None:
    if provider == settings.provider:
        return settings.base_url
    return settings.addresses.get(provider)


def _address_in_environment(provider: str) -> str:
    if provider not in BUILT_IN:
        return ""
    return _variable(BUILT_IN[provider].address_variable)


def _ollama_address(address: str) -> str:
    """Return a whole URL. OLLAMA_HOST often holds a bare host."""
    if "://" in address:
        return address
    if ":" in address:
        return f"http://{address}"
    return f"http://{address}:{OLLAMA_PORT}"


def _azure_address(address: str) -> str:
    """Return the API's URL. Azure's portal shows that of the resource, or of a whole request."""
    parts = urlsplit(address)
    first_segment = parts.path.strip("/").split("/")[0]
    if parts.netloc and first_segment in ("", "openai"):
        return f"{parts.scheme}://{parts.netloc}/openai/v1"
    return address


def _sdk_address(address: str, api: Api) -> str:
    """Return the URL in the form that the SDK wants. People paste a server's root, its /v1, or a whole request's."""
    for route in ("/", "/chat/completions", "/responses", "/messages"):
        address = address.removesuffix(route)
    if api == "messages":
        return address.removesuffix("/v1")
    if address and not urlsplit(address).path:
        return f"{address}/v1"
    return address


def with_found_addresses(settings: Settings, choices: Iterable[str]) -> Settings:
    """Return the settings with the addresses that environment variables give for these models.

    Without them, a resume from another shell would send a gateway's key to the provider's own address.
    """
    providers = {settings.split(choice)[0] for choice in choices}
    for provider in providers:
        if _address_in_environment(provider) and not _given_address(provider, settings):
            address = endpoint_of(provider, settings).address
            found_addresses = settings.found_addresses | {provider: address}
            with suppress(Refusal):  # an address with a password in it is not stored
                settings = settings.changed({"found_addresses": found_addresses})
    return settings


def shown_address(provider: str, settings: Settings) -> str:
    """Return what a form's field for the server holds: the address, or nothing for the provider's own."""
    endpoint = endpoint_of(provider, settings)
    return "" if endpoint.is_default_address else endpoint.address


def with_typed_address(settings: Settings, address: str) -> Settings:
    """Return the settings with what the user has typed in that field."""
    settings = settings.changed({"base_url": address or None}, {"base_url": "Server"})
    remaining = shown_address(settings.provider, settings)
    if remaining and not address:
        raise Refusal(f"With Server empty, your environment or settings still send requests to {remaining}.")
    return settings


def offered(settings: Settings) -> list[Endpoint]:
    """Return the endpoints of the providers that the user seems to have."""
    names = [*BUILT_IN, *settings.providers]
    endpoints = [endpoint_of(name, settings) for name in names if name != "openai-chat"]
    return [endpoint for endpoint in endpoints if _is_set_up(endpoint)]


def _is_set_up(endpoint: Endpoint) -> bool:
    if endpoint.has_credentials:
        return True
    if endpoint.own:
        return not endpoint.key_variables
    return not endpoint.is_default_address


def check_usable(choice: str, settings: Settings) -> None:
    """Refuse a model that cannot work, as far as that shows without asking its server."""
    provider, name = settings.split(choice)
    if settings.is_agent_command(choice):
        _check_agent(choice, name, settings)
        return
    endpoint = endpoint_of(provider, settings)
    _check_packages(provider)
    if endpoint.key_variable in settings.env:
        raise Refusal(f"--env: {endpoint.key_variable} is this run's own credential, which no process is given.")
    if endpoint.is_unencrypted and provider in CLOUDS:
        raise Refusal(f"Your {provider} credentials would go to {endpoint.address} unencrypted. Use an https address.")
    if provider == "azure" and not endpoint.address:
        raise Refusal("azure needs the address of your resource. Set AZURE_OPENAI_ENDPOINT, or give --base-url.")
    if provider == DEFAULT_PROVIDER and endpoint.is_default_address:
        _check_anthropic_model(name)
        if not endpoint.has_credentials:
            raise MissingKey(_no_credentials_message(settings), choice)
    if _needs_key(endpoint) and not endpoint.has_credentials:
        advice = f"Set {endpoint.key_variable}"
        if not endpoint.own and provider not in CLOUDS:
            advice += ", or give --base-url for a local server"
        raise MissingKey(f"No credentials for {provider}. {advice}.", choice)


def _check_agent(choice: str, command: str, settings: Settings) -> None:
    # The command runs with the user's rights, and an instruction's model may come from anyone's file.
    if choice not in settings.choices:
        raise Refusal(
            f"An instruction cannot start a command of its own ({one_line(choice)}). If you trust it, give it as "
            "--model, --planner-model, --reviewer-model or --fallback-model too."
        )
    check_command(command)


def _check_packages(provider: str) -> None:
    module = _EXTRA_MODULES.get(provider)
    if module is None:
        return
    # The package is looked for first, since `find_spec` raises for a module whose package is missing.
    package = module.partition(".")[0]
    if not (find_spec(package) and find_spec(module)):
        install = shlex.join([sys.executable, "-m", "pip", "install", f"anthropic[{provider}]"])
        raise Refusal(f"{provider} needs more packages. Install them with: {install}")


def _check_anthropic_model(name: str) -> None:
    for prefix, provider in _PROVIDERS_BY_MODEL_PREFIX.items():
        if name.startswith(prefix):
            raise Refusal(f"Anthropic has no model {name}. Name its provider too: {provider}:{name}")


def _needs_key(endpoint: Endpoint) -> bool:
    if not endpoint.key_variables or endpoint.provider in ("ollama", "bedrock", "vertex"):
        return False
    if endpoint.own or endpoint.provider == "foundry":
        return True
    return endpoint.is_default_address  # any other address may be a local server's


def _no_credentials_message(settings: Settings) -> str:
    others = offered(settings)
    if not others:
        return (
            "No credentials. Set ANTHROPIC_API_KEY or another provider's key, give --base-url for a local server, "
            "use --model acp:COMMAND for a coding agent that you are logged in to, or try: l2mac-tui demo"
        )
    other = others[0]
    model = other.models[0] if other.models else "MODEL"
    return (
        f"ANTHROPIC_API_KEY is not set, but {other.provider} is set up. Use it with: --model {other.provider}:{model}"
    )


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _has_anthropic_profile() -> bool:
    folder = Path(os.environ.get("ANTHROPIC_CONFIG_DIR") or Path.home() / ".config/anthropic")
    return any(folder.glob("configs/*.json"))


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
