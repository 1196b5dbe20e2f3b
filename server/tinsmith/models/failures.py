"""Why an attempt failed, whether to try again, and what to tell the person."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tinsmith.errors import Busy, TinsmithError, TooLarge, Unavailable
from tinsmith.models.catalog import provider_of, retirement
from tinsmith.models.shapes import Extra
from tinsmith.net.rate_limits import time_in, wait_asked

_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) (is )?too long|too many (input )?tokens"
    r"|maximum (number of tokens|input length|prompt length|model length)|tokens exceed the configured limit"
    r"|reduce the length of the messages|`inputs` tokens \+",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|insufficient (balance|credits)", re.IGNORECASE)
# Some providers answer these with a 400, and LiteLLM reports its own findings as a lost connection.
NO_CREDENTIALS = re.compile(
    r"api key not valid|missing \w* ?api key|unable to (locate|load vertex) credentials|default credentials",
    re.IGNORECASE,
)
_EXTRAS: dict[Extra, re.Pattern[str]] = {
    "reasoning": re.compile(r"signature|thinking|reasoning|encrypted.content", re.IGNORECASE),
    "media": re.compile(r"image|pdf|document|\bfile|media|vision|modal", re.IGNORECASE),
}
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS")
# Providers echo a wrong key half masked, and URLs can hold credentials.
_SECRET_SHAPE = re.compile(r"\bsk-[\w*.-]{6,}|(?<=[?&]key=)[^&\s]+|(?<=://)[^/@\s]+(?=@)")
_CREDENTIALS = {
    "bedrock": "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION_NAME",
    "azure": "AZURE_API_KEY and AZURE_API_BASE",
    "vertex_ai": "GOOGLE_APPLICATION_CREDENTIALS, VERTEXAI_PROJECT and VERTEXAI_LOCATION",
}
_ERROR_TYPES = {"model_throttled": Busy, "context_overflow": TooLarge}
_NAME_HINT = "Check the name, provider/model, in TINSMITH_MODEL or `model` in tinsmith.toml."
_FALLBACK_HINT = "Try again later, or list a fallback: model = [FIRST, SECOND] in tinsmith.toml."


@dataclass(eq=False)
class Failure(Exception):
    """One failed attempt at a reply.

    `problem` continues a sentence that starts with the model's name. `said` is the server's own text.
    """

    code: str
    problem: str
    hint: str
    said: str = ""
    retries: int = 0
    retry_after: float | None = None
    status: int | None = None

    @property
    def throttled(self) -> bool:
        return self.code == "model_throttled"

    @property
    def bad_request(self) -> bool:
        return self.code == "model_refused" and self.status in (400, 422)

    @property
    def objects_to(self) -> list[Extra]:
        """What the refusal names, of the things that a prompt can do without."""
        return [extra for extra, words in _EXTRAS.items() if self.bad_request and words.search(self.said)]

    @property
    def wants_responses_api(self) -> bool:
        return self.bad_request and "/v1/responses" in self.said


def unavailable(problem: str, said: str = "", *, retries: int = 3, hint: str = _FALLBACK_HINT) -> Failure:
    return Failure("model_unavailable", problem, hint, said, retries)


def garbled(sample: str) -> Failure:
    hint = "If you set a base URL, check that it is the API's own; it usually ends in /v1."
    return unavailable("sent something that is not a chat completion", sample, retries=1, hint=hint)


def cut_short(said: str = "") -> Failure:
    return unavailable("broke off before its reply was complete", said)


def silent(seconds: float) -> Failure:
    return unavailable(f"sent nothing for {seconds:g} s", retries=1)


def throttled(problem: str, said: str = "") -> Failure:
    hint = f"{_FALLBACK_HINT} `per_minute` under [models.NAME] keeps calls below a rate limit."
    return Failure("model_throttled", problem, hint, said, retries=8)


def from_status(model: str, status: int, said: str, headers: Mapping[str, str] | None = None) -> Failure:
    failure = _classify(model, status, said)
    failure.problem += f" (HTTP {status})"
    failure.status, failure.retry_after = status, wait_asked(status, headers or {})
    return failure


def from_error_field(model: str, error: Any) -> Failure:
    """An error that came in the body, after the server had answered 200."""
    code = str(error.get("code")) if isinstance(error, dict) else ""
    return from_status(model, int(code) if re.fullmatch(r"[45]\d\d", code) else 500, error_text(error))


def error_text(error: Any) -> str:
    if not isinstance(error, dict) or not error.get("message"):
        return str(error)
    return (
        f"{error['message']} ({error['code']})"
        if isinstance(error.get("code"), str)
        else str(error["message"])
    )


def _classify(model: str, status: int, said: str) -> Failure:
    if status == 402 or _NO_CREDIT.search(said):
        return Failure("model_refused", "has no credit left", "Check the account's billing.", said)
    if status in (429, 529) or (status >= 500 and "overloaded" in said.lower()):
        return throttled("is rate limited or overloaded", said)
    if status in (401, 403) or NO_CREDENTIALS.search(said):
        provider = provider_of(model)
        variables = _CREDENTIALS.get(provider, f"{provider.upper()}_API_KEY")
        hint = f"Set {variables} in the server's environment, with access to this model."
        return Failure("model_refused", "did not accept the credentials", hint, said)
    if status == 413 or _OVERFLOW.search(said):
        hint = f'Send less, or state its real size: `context` under [models."{model}"] in tinsmith.toml.'
        return Failure("context_overflow", "cannot take a prompt this long", hint, said)
    if status >= 500 or status in (408, 409):
        return unavailable("failed", said)
    if status in (404, 405) or status < 400:
        hint = f"{_NAME_HINT} If you set a base URL, it usually ends in /v1; redirects are not followed."
        return Failure("model_refused", "was not found", retirement(model) or hint, said)
    return Failure("model_refused", "refused the request", f"{_NAME_HINT} It must support tools.", said)


def describe(model: str, failure: Failure, environ: Mapping[str, str]) -> str:
    """One sentence that is safe to store, log and show."""
    said = failure.said[:20_000]
    secrets = [value.strip() for name, value in environ.items() if _SECRET_NAME.search(name)]
    for secret in sorted(secrets, key=len, reverse=True):
        # Anything shorter is a stand-in such as "x" or "none", and hiding it would shred the message.
        if len(secret) > 5:
            said = said.replace(secret, "[hidden]")
    said = " ".join(_SECRET_SHAPE.sub("[hidden]", said).split())[:500].rstrip(".")
    wait = f" and asks us to wait until {time_in(failure.retry_after)}" if failure.retry_after else ""
    return f"{model} {failure.problem}{wait}{': ' if said else ''}{said}."


def as_error(failures: Mapping[str, Failure], environ: Mapping[str, str], **details: Any) -> TinsmithError:
    """The error for a chain in which every model failed.

    The first model's failure decides the code, unless a shorter prompt would have got an answer.
    """
    main = min(failures.values(), key=lambda failure: failure.code != "context_overflow")
    message = " ".join(describe(model, failure, environ) for model, failure in failures.items())
    return _ERROR_TYPES.get(main.code, Unavailable)(main.code, message, main.hint, **details)
