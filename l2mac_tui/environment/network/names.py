"""Answers a question to the sandbox's name server."""

from collections.abc import Callable

import dns.exception
import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

_OTHER_THAN_HOSTS = (".in-addr.arpa", ".ip6.arpa", ".invalid")


def answer(query_bytes: bytes, address_of: Callable[[str], str | None]) -> bytes | None:
    """Return the answer, or None if this is no question. `address_of` gives None for a name that is not to exist."""
    try:
        query = dns.message.from_wire(query_bytes)
        response = dns.message.make_response(query, recursion_available=True)
        (question,) = query.question
    except (dns.exception.DNSException, ValueError):
        return None
    name = question.name.to_text(omit_final_dot=True).lower()
    address = None
    if not name.endswith(_OTHER_THAN_HOSTS):
        address = address_of(name)
    if not address:
        response.set_rcode(dns.rcode.NXDOMAIN)
    elif question.rdtype == dns.rdatatype.A:
        response.answer.append(dns.rrset.from_text(question.name, 0, "IN", "A", address))
    return response.to_wire()
