"""`tinsmith.toml`: the operator's settings. They are outside releases, and count once saved."""

import re
import tomllib
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)
from pydantic_core import to_jsonable_python

from tinsmith.errors import Invalid, pasting_hint
from tinsmith.workspace.loop_settings import check_cron, check_duration, check_timezone
from tinsmith.workspace.notify_settings import HOOK_VARIABLE, check_destination
from tinsmith.workspace.secret_settings import Secret as Secret
from tinsmith.workspace.section import Section, Strings, listed

SETTINGS_FILE = "tinsmith.toml"


def _secret_name(name: str) -> str:
    if not re.fullmatch(r"NL_\w+", name, re.ASCII):
        raise ValueError("code sees only variables whose names start with NL_, such as NL_API_TOKEN")
    return name


def _loop_name(name: str) -> str:
    if not LOOP_NAME.fullmatch(name):
        raise ValueError("a name is up to 64 letters, digits, dashes and underscores, like daily-report")
    return name


def _hook_variable(name: str) -> str:
    if not re.fullmatch(HOOK_VARIABLE, name):
        raise ValueError("give the name of a variable that starts with HOOK_, and not its value")
    return name


SecretName = Annotated[str, AfterValidator(_secret_name)]
HookVariable = Annotated[str, AfterValidator(_hook_variable)]
LOOP_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
LoopName = Annotated[str, AfterValidator(_loop_name)]


RECORDINGS = "recordings"
"""The `source` of a spec that was made from the tests' recordings."""


PrivateKind = Literal["credential", "email", "phone", "street", "identity"]
"""What a new recording masks, unless `unmask` names it."""


class ApiSettings(Section):
    base_url: str | None = None
    mcp: str | None = Field(None, pattern=r"^https?://\S+$", description="The URL of a remote MCP server")
    source: str | None = Field(
        None, pattern=rf"^(https?://\S+|{RECORDINGS})$", description="What `spec update` makes the spec from"
    )
    source_digest: str | None = Field(
        None, description="That of the spec as it came, which shows later edits"
    )
    secret: SecretName | None = Field(None, description="The one that `api` sends, where several fit")

    @model_validator(mode="after")
    def _one_url(self) -> "ApiSettings":
        if self.base_url and self.mcp:
            raise ValueError("give `base_url` or `mcp`, not both")
        return self


def _secret(value: Any) -> Any:
    if isinstance(value, str) and value != "plain" and value.lower().strip(" .") in ("plain", "secret"):
        raise ValueError('give "plain", in lower case, or the hosts that may receive it')
    return {"hosts": value} if isinstance(value, list | str) and value != "plain" else value


class HostSettings(Section):
    send_to: str | None = Field(None, description="The origin that gets this host's requests")
    per_second: float | None = Field(None, gt=0)
    client_cert: str | None = None
    client_key: str | None = None


def _model_params(params: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for name in params:
        if name in ("model", "messages", "tools", "stream", "stream_options", "n"):
            raise ValueError(f"Tinsmith sets `{name}` itself")
        if name in ("api_key", "api_base", "base_url"):
            raise ValueError(f"`{name}` belongs in the server's environment")
        if name == "num_ctx":
            raise ValueError("set `context` beside `params`, which is sent as `num_ctx`")
    return params


class ModelSettings(Section):
    input_price: float | None = Field(None, ge=0, description="US dollars for a million tokens")
    output_price: float | None = Field(None, ge=0)
    context: int | None = Field(None, gt=0)
    per_minute: float | None = Field(None, gt=0)
    base_model: str | None = Field(None, description="The model to look up in the table in place of this one")
    sees: Annotated[tuple[Literal["images", "pdfs"], ...] | None, BeforeValidator(listed)] = None
    params: Annotated[dict[str, JsonValue], AfterValidator(_model_params)] = {}


class ToolSettings(Section):
    enabled: bool = True
    allow: Strings = ()


class Limits(Section):
    steps: int = Field(40, gt=0)
    tokens: int = Field(2_000_000, gt=0)
    cost: float = Field(5.0, gt=0)
    run_seconds: float = Field(3600, gt=0)
    requests: int = Field(5000, gt=0)
    seconds: float = Field(60, gt=0)
    memory_mb: int = Field(256, ge=32)
    output_bytes: int = Field(16_000, ge=500)
    response_mb: float = Field(1024, gt=0)
    file_mb: float = Field(1024, gt=0)
    workspace_mb: float = Field(10_240, gt=0)
    conversations_mb: float = Field(4096, gt=0)
    approval_hours: float = Field(24, gt=0)


class Schedule(Section):
    """When a loop wakes, and what it runs. With no clock and no webhook, it wakes only by hand."""

    every: Annotated[str, AfterValidator(check_duration)] | None = None
    cron: Annotated[str, AfterValidator(check_cron)] | None = None
    timezone: Annotated[str, AfterValidator(check_timezone)] = "UTC"
    webhook_secret_env: HookVariable | None = None
    run: str | None = Field(None, min_length=1, description="A tool or a workflow, in place of an agent")
    # TOML has dates, which a tool gets as text.
    arguments: Annotated[dict[str, JsonValue], BeforeValidator(lambda given: to_jsonable_python(given))] = {}

    @model_validator(mode="after")
    def _consistent(self) -> "Schedule":
        if self.every and self.cron:
            raise ValueError("give `every` or `cron`, not both")
        if self.arguments and not self.run:
            raise ValueError("`arguments` are for the tool or workflow that `run` names")
        return self


class LoopSettings(Schedule):
    daily_cost: float = Field(10.0, gt=0, allow_inf_nan=False)
    daily_runs: int = Field(200, gt=0)
    items_per_tick: int = Field(50, gt=0)
    attempts: int = Field(3, gt=0)
    pause_after: int = Field(5, gt=0)
    state_bytes: int = Field(16_000, gt=0)
    notify: str | None = Field(None, pattern=rf"^(https?://\S+|{HOOK_VARIABLE})$")
    model_verifier: bool = False
    evolve_every: int = Field(8, ge=0)
    shadow_ticks: int = Field(10, gt=0)
    auto_apply: bool = False


class Settings(Section):
    version: Literal[1] = 1
    model: Strings = ()
    allow: Strings | None = None
    reads: Strings = ()
    writes: Strings = ()
    graphql: Strings = ()
    writable: Strings | None = None
    share: bool = False
    execute_code: bool = True
    mask: Strings = ()
    unmask: Annotated[tuple[PrivateKind, ...], BeforeValidator(listed)] = ()
    notify: Annotated[
        tuple[Annotated[str, AfterValidator(check_destination)], ...], BeforeValidator(listed)
    ] = ()
    notify_secret_env: HookVariable | None = None
    apis: dict[str, ApiSettings] = {}
    secrets: dict[SecretName, Annotated[Secret | Literal["plain"], BeforeValidator(_secret)]] = {}
    hosts: dict[str, HostSettings] = {}
    models: dict[str, ModelSettings] = {}
    tools: dict[str, ToolSettings] = {}
    limits: Limits = Limits()
    loops: dict[LoopName, LoopSettings] = {}
    _served: tuple[str, ...] = ()

    @cached_property
    def as_json(self) -> str:
        """The key under which to keep what is worked out from these settings. A call asks for it often."""
        return self.model_dump_json()

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A copy without `as_json`, which pydantic would carry over though the fields change."""
        copy = super().model_copy(update=update, deep=deep)
        vars(copy).pop("as_json", None)
        return copy

    @property
    def served(self) -> tuple[str, ...]:
        """Rules for APIs that Tinsmith itself serves to one run, such as an eval's. No file can set them."""
        return self._served

    def serving(self, rules: tuple[str, ...]) -> "Settings":
        settings = self.model_copy()
        settings._served = rules
        return settings

    @property
    def bound_secrets(self) -> dict[str, Secret]:
        return {name: secret for name, secret in self.secrets.items() if isinstance(secret, Secret)}

    @property
    def base_urls(self) -> dict[str, str]:
        """Where each API is served, by its name."""
        return {name: url for name, api in sorted(self.apis.items()) if (url := api.base_url or api.mcp)}

    @property
    def listing_urls(self) -> dict[str, str]:
        """The APIs that need no file, since they list their own operations."""
        return {name: api.mcp for name, api in self.apis.items() if api.mcp}

    def url_setting(self, api: str) -> str:
        """The key under `[apis.NAME]` that holds its URL."""
        return "mcp" if api in self.listing_urls else "base_url"

    def source_of(self, api: str) -> str | None:
        return (known.source or known.mcp) if (known := self.apis.get(api)) else None

    def loop(self, name: str) -> LoopSettings:
        return self.loops.get(name) or LoopSettings()


@lru_cache(maxsize=1024)
def parse_settings(text: str) -> Settings:
    """Read `tinsmith.toml`. The same text gives the same object, so what is made from it can be cached."""
    try:
        return validate_settings(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))  # it has no field for this before Python 3.14
        hint = pasting_hint(text, int(place[1]) if place else None)
        raise Invalid("bad_settings", f"{SETTINGS_FILE} is not valid TOML: {error}", hint) from None


def validate_settings(data: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"] if part not in (Secret.__name__, "[key]"))
        problem = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"]
        problem = problem.removeprefix("Value error, ")
        raise Invalid(
            "bad_settings", f"{SETTINGS_FILE}: {place}: {problem}.", "See docs/settings.md."
        ) from None
