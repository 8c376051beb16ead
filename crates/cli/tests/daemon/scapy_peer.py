"""The far end of the static tunnels that a JSON file describes.

Through each it sends a ping, then packets that must be dropped, then another ping. It fails
unless exactly the two pings are answered.
"""

import json
import socket
import sys
from typing import Any, Optional

from scapy.layers.inet import ICMP, IP, UDP
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6
from scapy.layers.ipsec import AH, ESP, SecurityAssociation
from scapy.layers.l2 import GRE
from scapy.packet import Raw

ALL_PROTOCOLS = 3
NAT_TRAVERSAL = 4500


def header(source: str, destination: str, protocol: Optional[int] = None) -> Any:
    if ":" in source:
        return IPv6(src=source, dst=destination, **({"nh": protocol} if protocol else {}))
    return IP(src=source, dst=destination, **({"proto": protocol} if protocol else {}))


def parse(packet: bytes) -> Any:
    return IPv6(packet) if packet[0] >> 4 == 6 else IP(packet)


def after_header(packet: bytes) -> bytes:
    return packet[40 if packet[0] >> 4 == 6 else 20:]


class Tunnel:
    def __init__(self, terms: dict[str, Any]) -> None:
        self.terms = terms
        self.is_ah = terms["cipher"] == "NULL"
        self.sending = self.association(terms["sending"], terms["outer"])
        self.receiving = self.association(terms["receiving"], terms["outer"][::-1])

    def association(self, keys: dict[str, Any], ends: list[str]) -> Any:
        return SecurityAssociation(
            AH if self.is_ah else ESP,
            spi=keys["spi"],
            crypt_algo=self.terms["cipher"],
            crypt_key=bytes.fromhex(keys["cipher"]),
            auth_algo=self.terms["mac"],
            auth_key=bytes.fromhex(keys["mac"]),
            tunnel_header=header(ends[0], ends[1]) if self.terms["mode"] == "tunnel" else None,
            esn_en=self.terms["extended"],
        )

    def ping(self, number: int, text: bytes) -> bytes:
        if ":" in self.terms["inner"][0]:
            return self.protect(ICMPv6EchoRequest(id=number, data=text))
        return self.protect(ICMP(id=number) / Raw(text))

    def protect(self, transport: Any) -> bytes:
        """Returns the ESP or AH packet without its IP header."""
        packet = header(*self.terms["inner"]) / transport
        if self.terms["mode"] == "gre":
            kind = 0x86DD if packet.version == 6 else 0x0800
            source, destination = self.terms["outer"]
            packet = header(source, destination, 47) / GRE(proto=kind) / packet
        return after_header(bytes(self.sending.encrypt(parse(bytes(packet)))))

    def send(self, protected: bytes) -> None:
        source, destination = self.terms["outer"]
        if self.terms["udp"]:
            packet = header(source, destination) / UDP(sport=NAT_TRAVERSAL, dport=NAT_TRAVERSAL)
        else:
            packet = header(source, destination, 51 if self.is_ah else 50)
        family = socket.AF_INET6 if packet.version == 6 else socket.AF_INET
        with socket.socket(family, socket.SOCK_RAW, socket.IPPROTO_RAW) as raw:
            raw.sendto(bytes(packet / Raw(protected)), (destination, 0))

    def receive(self, tap: socket.socket) -> bytes:
        """Returns the next packet for this tunnel, in clear."""
        own, firewall = self.terms["outer"]
        while (packet := parse(data := tap.recv(2048))).dst != own:
            pass
        if self.terms["udp"]:
            assert packet[UDP].len == len(after_header(data))
            packet = parse(bytes(header(firewall, own, 50) / Raw(after_header(data)[8:])))
        return bytes(self.receiving.decrypt(packet))


def converse(tunnel: Tunnel, text: bytes, tap: socket.socket) -> None:
    first = tunnel.ping(1, text)
    tunnel.send(first)
    assert tunnel.receive(tap).endswith(text)

    tunnel.send(first)
    tunnel.send(tunnel.ping(2, b"truncated")[:-4])
    forged = bytearray(tunnel.ping(3, b"forged"))
    forged[20] ^= 1
    tunnel.send(bytes(forged))
    tunnel.send(tunnel.protect(UDP(sport=9, dport=9) / Raw(b"forbidden")))
    tunnel.send(tunnel.ping(4, b"the last one"))
    assert tunnel.receive(tap).endswith(b"the last one")


def main() -> None:
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
    tap.bind(("eth0", ALL_PROTOCOLS))
    tap.settimeout(30)
    with open(sys.argv[1], encoding="utf-8") as file:
        for number, terms in enumerate(json.load(file)):
            try:
                # Every length of padding comes up.
                converse(Tunnel(terms), b"hello" + b"!" * (number * 7 % 1200), tap)
            except Exception:
                print("in", terms["name"], file=sys.stderr)
                raise


if __name__ == "__main__":
    main()
