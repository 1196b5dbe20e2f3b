"""Whom we trust, from the usual variables, and the client certificates that the settings name."""

import asyncio
import ssl
from collections.abc import Mapping
from pathlib import Path

from tinsmith.errors import Invalid
from tinsmith.workspace.settings import HostSettings

_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_EXTRA_VARIABLES = ("NODE_EXTRA_CA_CERTS", "DENO_CERT")


def trusted_context(environ: Mapping[str, str]) -> ssl.SSLContext:
    """A TLS context that trusts the authorities which the usual variables name.

    Each variable does what it does elsewhere: a bundle replaces the public authorities, and an extra adds.
    """
    bundles = [name for name in _BUNDLE_VARIABLES if environ.get(name)]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if folder := environ.get("SSL_CERT_DIR"):
        context.load_verify_locations(capath=folder)
    elif not bundles:
        import certifi

        context.load_default_certs()
        context.load_verify_locations(certifi.where())
    for name in (*bundles, *filter(environ.get, _EXTRA_VARIABLES)):
        try:
            context.load_verify_locations(environ[name])
        except OSError as error:
            message = f"{name} does not name a file of PEM certificates: {error.strerror}."
            raise Invalid("bad_certificate", message, f"Correct or unset {name}.") from None
    return context


class Certificates:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._loaded: dict[tuple[Path, ...], tuple[list[int], ssl.SSLContext]] = {}
        self._loading = asyncio.Lock()

    async def context(self, host: HostSettings) -> ssl.SSLContext:
        """The TLS context for a host, with its client certificate if it has one.

        Connections are pooled by context, so a certificate serves only those who name it.
        """
        paths = tuple(Path(path).expanduser() for path in (host.client_cert, host.client_key) if path)
        try:
            stamps = [path.stat().st_mtime_ns for path in paths]  # certificates are renewed in place
            async with self._loading:
                if paths not in self._loaded or self._loaded[paths][0] != stamps:
                    self._loaded[paths] = stamps, await asyncio.to_thread(self._load, paths)
        except OSError as error:
            message = f"The client certificate could not be loaded: {error.strerror}."
            hint = "client_cert and client_key, under [hosts], must name PEM files with no passphrase."
            raise Invalid("bad_certificate", message, hint) from None
        return self._loaded[paths][1]

    def _load(self, paths: tuple[Path, ...]) -> ssl.SSLContext:
        context = trusted_context(self._environ)
        if paths:
            # With no password, OpenSSL would wait for one at the server's terminal.
            context.load_cert_chain(paths[0], paths[-1], password="")
        return context
