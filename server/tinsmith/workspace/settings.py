"""`tinsmith.toml`: the operator's settings. They are outside releases, and count once saved."""

import tomllib
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError

from tinsmith.errors import Invalid

SETTINGS_FILE = "tinsmith.toml"


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Strings = Annotated[tuple[str, ...], BeforeValidator(_listed)]
SecretName = Annotated[str, StringConstraints(pattern=r"^NL_[A-Za-z0-9_]+$")]


class Section(BaseModel):
    # A misspelt key must not pass for a limit that is in force.
    model_config = ConfigDict(extra="forbid", frozen=True)


class Api(Section):
    base_url: str | None = None


class OAuth(Section):
    flow: Literal["authorization_code", "client_credentials"]
    client_id: str
    # The prefix keeps settings from naming a model's key or the server's own.
    client_secret_env: str | None = Field(None, pattern=r"^OAUTH_[A-Za-z0-9_]+$")
    client_auth: Literal["basic", "post"] = "basic"
    scopes: Strings = ()
    params: dict[str, str] = {}
    spec: str | None = None
    scheme: str | None = None
    authorization_url: str | None = None
    token_url: str | None = None


class Secret(Section):
    hosts: Strings
    header: str | None = None
    query: str | None = None
    per_caller: bool = False
    oauth: OAuth | None = None

    @property
    def from_environment(self) -> bool:
        """Whether the server's variable of this name may stand in for a caller's own value."""
        return not (self.per_caller or self.oauth)


def _secret(value: Any) -> Any:
    return {"hosts": value} if isinstance(value, list | str) and value != "plain" else value


class HostSettings(Section):
    per_second: float | None = Field(None, gt=0)
    client_cert: str | None = None
    client_key: str | None = None


class ModelSettings(Section):
    input_price: float | None = Field(None, ge=0, description="US dollars for a million tokens")
    output_price: float | None = Field(None, ge=0)
    context: int | None = Field(None, gt=0)
    per_minute: float | None = Field(None, gt=0)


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
    approval_hours: float = Field(24, gt=0)


class Settings(Section):
    version: Literal[1] = 1
    model: Strings = ()
    allow: Strings | None = None
    reads: Strings = ()
    graphql: Strings = ()
    writable: Strings | None = None
    share: bool = False
    execute_code: bool = True
    mask: Strings = ()
    apis: dict[str, Api] = {}
    secrets: dict[SecretName, Annotated[Secret | Literal["plain"], BeforeValidator(_secret)]] = {}
    hosts: dict[str, HostSettings] = {}
    models: dict[str, ModelSettings] = {}
    tools: dict[str, ToolSettings] = {}
    limits: Limits = Limits()
    loops: dict[str, dict[str, Any]] = {}

    @property
    def bound_secrets(self) -> dict[str, Secret]:
        return {name: secret for name, secret in self.secrets.items() if isinstance(secret, Secret)}


@lru_cache(maxsize=1024)
def parse_settings(text: str) -> Settings:
    """The same text gives the same object, so what is compiled from it can be cached by identity."""
    try:
        return validate_settings(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise Invalid("bad_settings", f"{SETTINGS_FILE} is not valid TOML: {error}") from None


def validate_settings(data: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"] if part != Secret.__name__)
        problem = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"]
        raise Invalid(
            "bad_settings", f"{SETTINGS_FILE}: {place}: {problem}.", "See docs/settings.md."
        ) from None
