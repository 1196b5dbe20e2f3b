"""Two things that LiteLLM has no option for. The tests of each provider fail if either stops working."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from tinsmith.net.certificates import Certificates
from tinsmith.net.proxies import Proxies


def use_our_transport(litellm: Any, environ: Mapping[str, str]) -> None:
    """Make LiteLLM use our proxies and certificates, for every provider and the whole process."""
    from tinsmith.net.transport import ProxiedTransport

    proxies, certificates = Proxies(environ), Certificates(environ)
    clients = litellm.llms.custom_httpx.http_handler.AsyncHTTPHandler
    clients.create_async_transport = staticmethod(lambda *_, **__: ProxiedTransport(proxies, certificates))


@cache
def keep_block_order_on_bedrock(litellm: Any) -> None:
    """Stop LiteLLM from moving tool calls after the thinking that followed them, which Claude refuses."""
    factory = litellm.litellm_core_utils.prompt_templates.factory
    if sort := getattr(factory, "_sort_bedrock_assistant_content_blocks", None):
        factory._sort_bedrock_assistant_content_blocks = lambda blocks, **options: (
            blocks if options.get("thinking_in_written_order") else sort(blocks, **options)
        )
