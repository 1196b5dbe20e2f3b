"""The formats that people take for a spec and that Tinsmith does not read, each with what to do instead."""

import re

from tinsmith.errors import Invalid
from tinsmith.sources.openapi.recognise import mentions_version

_BY_EXAMPLE = "add a few curl commands that call it."
_CONVERT = f"Convert it to OpenAPI, or {_BY_EXAMPLE}"
_AS_DOCUMENTATION = f"Put its text in the workspace for the agent to read, or {_BY_EXAMPLE}"
_FORMATS = (
    (rb"\A\s*<(?s:.*?)(schemas\.xmlsoap\.org/wsdl|w3\.org/ns/wsdl)", "a WSDL file, for a SOAP service",
     "Put it in the workspace for the agent to read. Its code can send the XML with fetch."),
    (rb"\A\s*<(?s:.*?)<edmx:Edmx", "OData metadata", _CONVERT),
    (rb"\A\s*<(?s:.*?)wadl\.dev\.java\.net", "a WADL file", _CONVERT),
    (rb"(?i)\A\s*(<!--(?s:.*?)-->\s*)?<(!doctype html|html|head)\b", "a web page",
     "If it is a Swagger UI or Redoc page, give its URL in place of the file. "
     "If it is documentation, put it in the workspace for the agent to read."),
    (rb"\A\s*<\?xml", "an XML file", _AS_DOCUMENTATION),
    (rb"\A%PDF-", "a PDF", _AS_DOCUMENTATION),
    (rb"\APK\x03\x04(?s:.*?)\[Content_Types\]", "an Office document", _AS_DOCUMENTATION),
    (rb"""(?m)^(syntax *= *["']proto|edition *= *"20|[ \t]*+rpc \w+ *\()""", "a protobuf file, for gRPC",
     "Tools cannot speak gRPC. If the service has an HTTP gateway, add the gateway's OpenAPI spec."),
    (rb"\A#%RAML", "a RAML file", _CONVERT),
    (rb"\AFORMAT: *1A", "an API Blueprint", _CONVERT),
    (rb'(?m)^\$version: *"|"smithy"\s*:\s*"\d', "a Smithy model", _CONVERT),
    (rb'(?m)^import "@typespec/', "a TypeSpec file", "Compile it to OpenAPI, and add that."),
    (rb"""(?m)(^|")asyncapi"?\s*:\s*["']?\d""", "an AsyncAPI document",
     "Tools make HTTP requests, and cannot subscribe to messages. Add the service's HTTP API."),
    (rb'"openrpc"\s*:\s*"\d', "an OpenRPC document", _AS_DOCUMENTATION),
    (rb'"__export_format"|type: *\w+\.insomnia\.rest', "an Insomnia export", "Export it as HAR."),
    (rb'"_postman_variable_scope"', "a Postman environment",
     "Add the collection. Set its URL as base_url in tinsmith.toml, and its credentials as secrets."),
    (rb'\A\s*\{(?=(?s:.*?)"order"\s*:\s*\[)(?s:.*?)"(requests"\s*:\s*\[|folders_order")',
     "a Postman collection of version 1", "Export it again as version 2.1."),
    (rb"discovery#directoryList", "Google's list of APIs", "Add one API's discoveryRestUrl."),
    (rb'\A\s*\{\s*"\$schema"\s*:\s*"https?://json-schema', "a JSON Schema, which has no operations",
     f"Add the API's spec, or {_BY_EXAMPLE}"),
)  # fmt: skip
_CONVERTIBLE = {
    b'_postman_id"': "a Postman collection",
    b"postman.com/json": "a Postman collection",
    b"postman.com/collection": "a Postman collection",
    b'discovery#restDescription"': "a discovery document",
}
_HEAD = 20_000


def refusal(file: str, source: bytes) -> Invalid | None:
    """The error for a file in a format that we know and cannot read.

    None if it may be a spec, or is unknown.
    """
    head = source[:_HEAD]
    found = next((each for each in _FORMATS if re.search(each[0], head)), None)
    if found is None or (mentions_version(source) and not head.lstrip().startswith(b"<")):
        return None
    return Invalid(
        "not_a_spec", f"{file} is {found[1]}. Tinsmith cannot use it as a spec.", found[2], file=file, line=1
    )


def convertible_kind(source: bytes) -> str | None:
    """What a JSON file seems to be, at a glance that parses nothing."""
    if re.match(rb'\s*\{\s*"log"\s*:', source):
        return "a HAR file"
    return next((kind for mark, kind in _CONVERTIBLE.items() if mark in source), None)


def unconverted(file: str, source: bytes) -> Invalid | None:
    """The error for a file that needs converting, and may still hold credentials. Otherwise None."""
    kind = not mentions_version(source) and convertible_kind(source)
    hint = "Add it with `tinsmith spec add`, which converts it, and delete this copy."
    return Invalid("not_a_spec", f"{file} is {kind}.", hint, file=file, line=1) if kind else None
