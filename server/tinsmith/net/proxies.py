"""Which proxy a request goes through, from the usual variables."""

from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from yarl import URL

from tinsmith.errors import Invalid


class Proxies:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._variables = {
            kind: value
            for kind in ("http", "https", "all", "no")
            if (value := environ.get(f"{kind}_proxy") or environ.get(f"{kind.upper()}_PROXY"))
        }

    def for_host(self, scheme: str, host: str, port: int) -> URL | None:
        proxy = self._variables.get(scheme) or self._variables.get("all")
        if not proxy or self._goes_direct(host, port):
            return None
        with suppress(ValueError):
            url = URL(proxy if "://" in proxy else f"http://{proxy}")
            if url.scheme in ("http", "https") and url.host:
                return url
        message = "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an http:// or https:// URL."
        raise Invalid("bad_proxy", message, "Correct the variable, or name this host in NO_PROXY.")

    def _goes_direct(self, host: str, port: int) -> bool:
        """Whether a host is exempt from the proxy. A loopback or link-local address always is."""
        exempt = self._variables.get("no", "").replace("*.", ".")
        if is_localhost(host) or proxy_bypass_environment(f"{host}:{port}", {"no": exempt}):
            return True
        try:
            address = ip_address(host)
        except ValueError:
            return False
        for entry in exempt.split(","):
            with suppress(ValueError):
                if address in ip_network(entry.strip(), strict=False):
                    return True
        return address.is_loopback or address.is_link_local or address.is_unspecified


def is_localhost(name: str) -> bool:
    return name == "localhost" or name.endswith(".localhost")
