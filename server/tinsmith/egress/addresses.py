"""Which addresses a name may lead to. The connector gets only those that passed, so it can use no other."""

import socket
from collections.abc import Collection, Iterable
from ipaddress import ip_address

from aiohttp.abc import AbstractResolver, ResolveResult

from tinsmith.egress.rules import Rule
from tinsmith.egress.target import Address, Target, parse_address, spell_authority
from tinsmith.errors import Forbidden
from tinsmith.net.proxies import is_localhost

# Cloud metadata services that are outside the link-local ranges.
_METADATA = frozenset(
    map(
        ip_address,
        ("fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254", "100.100.100.200", "168.63.129.16", "192.0.0.192"),
    )
)


def must_be_listed(address: Address) -> bool:
    """Whether only a rule that names this address can allow it, as for loopback or a metadata service."""
    special = address.is_loopback or address.is_link_local or address.is_unspecified or address.is_multicast
    return special or address in _METADATA


def listed_addresses(rules: Iterable[Rule], target: Target) -> frozenset[str]:
    """The addresses that must be listed, and that the rules do list, on the target's port."""
    hosts = {
        rule.host
        for rule in rules
        if rule.port == target.port or (rule.port is None and target.port in (80, 443))
    }
    if "localhost" in hosts:
        hosts |= {"127.0.0.1", "::1"}
    return frozenset(host for host in hosts if _is_address(host) and must_be_listed(ip_address(host)))


def refuse_own_port(address: Address, port: int, own_ports: Collection[int]) -> None:
    if port in own_ports and _is_this_machine(address):
        message = f"Port {port} of this machine is Tinsmith's own, which no rule can allow."
        raise Forbidden("address_not_allowed", message)


class GuardedResolver(AbstractResolver):
    """Resolves a name, and leaves out the addresses that it may not lead to."""

    def __init__(self, inner: AbstractResolver, listed: frozenset[str], own_ports: Collection[int]) -> None:
        self._inner = inner
        self._listed = listed
        self._own_ports = own_ports

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        results = await self._inner.resolve(host, port, family)
        addresses = [parse_address(result["host"].partition("%")[0]) for result in results]
        for address in addresses:
            refuse_own_port(address, port, self._own_ports)
        passed = [
            result for result, address in zip(results, addresses, strict=True) if self._passes(host, address)
        ]
        if results and not passed:
            listing = spell_authority(str(addresses[0]), port)
            message = f"{host} leads to {addresses[0]}, an address that must itself be listed."
            raise Forbidden(
                "address_not_allowed", message, f'If that is meant, a person can allow "{listing}".'
            )
        return passed

    async def close(self) -> None:
        """Close nothing: the inner resolver is shared, and closed by its owner."""

    def _passes(self, host: str, address: Address) -> bool:
        if is_localhost(host):
            return address.is_loopback
        return not must_be_listed(address) or str(address) in self._listed


def _is_address(host: str) -> bool:
    return ":" in host or host.rpartition(".")[2].isdigit()


def _is_this_machine(address: Address) -> bool:
    """Whether the address is this machine's, which it is if it can be bound. Nothing is sent."""
    try:
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as probe:
            probe.bind((str(address), 0))
    except OSError:
        return address.is_loopback
    return True
