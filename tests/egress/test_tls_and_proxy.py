"""A private authority, client certificates and a proxy, all made here and served on loopback."""

import asyncio
import base64
import datetime
import socket
import ssl
from types import SimpleNamespace

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from joserfc.jwk import ECKey

from tests.egress.way_out import Names
from tinsmith.errors import Unavailable
from tinsmith.people.oidc import Issuer, OidcSettings
from tinsmith.people.tokens import Allowance


def certify(folder, name, issuer=None):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    day = datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(
            issuer.subject if issuer else subject, subject, key.public_key(), 1, now - day, now + day
        )
        .add_extension(x509.BasicConstraints(ca=issuer is None, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .sign(issuer.key if issuer else key, hashes.SHA256())
    )
    made = SimpleNamespace(
        subject=subject, key=key, pem=folder / f"{name}.pem", key_pem=folder / f"{name}.key"
    )
    pem = serialization.Encoding.PEM
    made.pem.write_bytes(certificate.public_bytes(pem))
    made.key_pem.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return made


@pytest.fixture
def authority(tmp_path):
    return certify(tmp_path, "authority")


@pytest.fixture
async def secure(tmp_path, authority):
    """https://api.test, which answers with the name in the client's certificate."""

    async def whoami(request):
        peer = request.transport.get_extra_info("peercert")
        assert "proxy-authorization" not in request.headers
        if request.path.startswith("/issuer/"):  # its discovery document and its keys, in one
            keys = [ECKey.generate_key().as_dict(private=False)]
            return web.json_response({"jwks_uri": str(request.url), "token_endpoint": "/token", "keys": keys})
        return web.Response(text=peer["subject"][0][0][1] if peer else "nobody")

    own = certify(tmp_path, "api.test", authority)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.pem)
    context.load_cert_chain(own.pem, own.key_pem)
    context.verify_mode, context.verify_flags = ssl.CERT_OPTIONAL, ssl.VERIFY_DEFAULT
    runner = web.ServerRunner(web.Server(whoami), shutdown_timeout=0.01)
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listener, ssl_context=context).start()
    port = listener.getsockname()[1]
    allow = f'allow = ["* api.test:{port}", "wrong.test:{port}", "127.0.0.1:{port}"]'
    yield SimpleNamespace(port=port, url=f"https://api.test:{port}/", allow=allow)
    await runner.cleanup()


@pytest.fixture
async def proxy(secure):
    """Tunnels every CONNECT to the secure server, whatever it names, and answers plain requests itself."""
    heads = []

    async def pipe(reader, writer):
        try:
            while data := await reader.read(65_536):
                writer.write(data)
        finally:
            writer.close()

    async def serve(reader, writer):
        heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
        if head.startswith("CONNECT") and base64.b64encode(b"me:pr0xy-pass").decode() in head:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", secure.port)
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer), return_exceptions=True)
        else:
            status = b"407 No" if head.startswith("CONNECT") else b"204 Proxied"
            writer.write(b"HTTP/1.1 %b\r\nConnection: close\r\nContent-Length: 0\r\n\r\n" % status)
            writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    yield SimpleNamespace(host=f"127.0.0.1:{server.sockets[0].getsockname()[1]}", heads=heads)
    server.close()


def names():
    return Names({"api.test": ["127.0.0.1"], "wrong.test": ["127.0.0.1"]})


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"])
async def test_a_private_authority_is_trusted_for_its_own_names(way_out, secure, authority, variable):
    way = await way_out(secure.allow, {variable: str(authority.pem)}, resolver=names())

    assert (await way.fetch(secure.url)).body == b"nobody"
    assert (await way.error(secure.url.replace("api", "wrong"))).code == "tls_failed"


async def test_an_unknown_authority_or_a_missing_file_says_what_to_do(way_out, secure):
    way = await way_out(secure.allow, resolver=names())
    misled = await way_out(secure.allow, {"SSL_CERT_FILE": "missing.pem"}, resolver=names())

    assert "NODE_EXTRA_CA_CERTS" in (await way.error(secure.url, "POST")).hint
    assert "SSL_CERT_FILE" in (await misled.error(secure.url)).message


async def test_a_client_certificate_serves_only_the_workspace_that_names_it(
    way_out, secure, authority, tmp_path
):
    client = certify(tmp_path, "billing", authority)
    host = f'[hosts."api.test:{secure.port}"]\nclient_cert = "{client.pem}"\nclient_key = "{client.key_pem}"'
    way = await way_out(f"{secure.allow}\n{host}", {"SSL_CERT_FILE": str(authority.pem)}, resolver=names())

    assert (await way.fetch(secure.url)).body == b"billing"
    client.key_pem.write_text("not a key")
    assert (await way.error(secure.url)).code == "bad_certificate"
    way.scope.settings = (await way_out(secure.allow)).scope.settings
    assert (await way.fetch(secure.url)).body == b"nobody"


async def test_requests_go_through_the_proxy_but_for_loopback(way_out, secure, authority, proxy, api):
    address = f"http://me:pr0xy-pass@{proxy.host}"
    environ = {"HTTPS_PROXY": address, "http_proxy": address, "SSL_CERT_FILE": str(authority.pem)}
    way = await way_out(f'allow = ["api.test:{secure.port}", "http://old.test", "{api.host}"]', environ)

    assert (await way.fetch(secure.url)).body == b"nobody"
    assert (await way.fetch("http://old.test/x")).status == 204
    assert (await way.fetch(f"{api.url}/ok")).status == 200
    assert (await way.error("https://unlisted.test/")).code == "host_not_allowed"

    lines = [head.partition(" HTTP")[0] for head in proxy.heads]
    assert lines == [f"CONNECT api.test:{secure.port}", "GET http://old.test/x"]
    assert all("Proxy-Authorization" in head for head in proxy.heads)


async def test_the_oidc_issuer_is_reached_with_the_same_proxy_and_authorities(secure, authority, proxy):
    settings = OidcSettings(issuer=f"{secure.url}issuer", audience="tinsmith", roles='{"*": "admin"}')
    environ = {"HTTPS_PROXY": f"http://me:pr0xy-pass@{proxy.host}"}
    trusting = Issuer(settings, Allowance(), environ | {"NODE_EXTRA_CA_CERTS": str(authority.pem)})

    assert await trusting.endpoint("token_endpoint") == "/token"
    with pytest.raises(Unavailable):
        await Issuer(settings, Allowance(), environ).endpoint("token_endpoint")


async def test_no_proxy_is_heeded_and_a_proxys_refusal_is_no_unknown_write(way_out, secure, authority, proxy):
    environ = {"HTTPS_PROXY": f"me:wrong-pass@{proxy.host}", "SSL_CERT_FILE": str(authority.pem)}
    exempt = await way_out(secure.allow, {**environ, "NO_PROXY": "10.0.0.0/8, *.test"}, resolver=names())
    assert (await exempt.fetch(secure.url)).status == 200 and proxy.heads == []

    error = await (await way_out(secure.allow, environ)).error(secure.url, "POST")
    assert "the proxy answered 407" in error.message and "wrong-pass" not in repr(error.as_dict())
