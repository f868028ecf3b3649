"""A bare NBD client, for what real ones will not send. It uses simple replies."""

import socket
import ssl
import struct

LISTEN = {"nbd.listen": "127.0.0.1:0"}
EXPORT_NAME, LIST, STARTTLS, INFO, GO, SET_META_CONTEXT = 1, 3, 5, 6, 7, 10
ACK = 1
UNSUP, POLICY, INVALID, TLS_REQD, UNKNOWN = (2**31 + number for number in (1, 2, 3, 5, 6))
READ, WRITE, DISC, FLUSH, TRIM, WRITE_ZEROES, BLOCK_STATUS = 0, 1, 2, 3, 4, 6, 7
FUA = 1
READ_ONLY = 2


class RefusedError(Exception):
    """Its arguments are the protocol's number, and the server's words if there are any."""


def key_of(server):
    return server.login[0], server.admin("GET", "self")["nbd_key"]


class Client:
    def __init__(self, server, flags=3):
        host, port = server.nbd.split(":")
        self.socket = socket.create_connection((host, int(port)), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        assert self.receive(18) == b"NBDMAGICIHAVEOPT\0\3"
        self.socket.sendall(struct.pack(">I", flags))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def receive(self, size):
        data = bytearray()
        while len(data) < size:
            if not (more := self.socket.recv(size - len(data))):
                raise ConnectionResetError
            data += more
        return bytes(data)

    def send_option(self, option, data=b""):
        self.socket.sendall(b"IHAVEOPT" + struct.pack(">II", option, len(data)) + data)

    def option(self, option, data=b""):
        """The payloads of the replies before the last."""
        self.send_option(option, data)
        payloads = []
        while True:
            magic, echoed, kind, size = struct.unpack(">QIII", self.receive(20))
            assert (magic, echoed) == (0x3E889045565A9, option)
            payloads.append(self.receive(size))
            if kind >= 2**31:
                raise RefusedError(kind, payloads[-1].decode())
            if kind == ACK:
                return payloads[:-1]

    def log_in(self, user, key):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.set_psk_client_callback(lambda _: (user, bytes.fromhex(key)))
        self.option(STARTTLS)
        self.socket = context.wrap_socket(self.socket)

    def exports(self):
        return [payload[4:].decode() for payload in self.option(LIST)]

    def go(self, name, option=GO):
        data = struct.pack(">I", len(name.encode())) + name.encode() + b"\0\0"
        _, self.size, flags = struct.unpack(">HQH", self.option(option, data)[0])
        self.is_writable = not flags & READ_ONLY
        return self

    def send(self, command, offset=0, size=0, data=b"", flags=0):
        self.socket.sendall(
            struct.pack(">IHHQQI", 0x25609513, flags, command, 7, offset, size) + data
        )

    def call(self, command, offset=0, size=0, data=b"", flags=0):
        self.send(command, offset, size, data, flags)
        magic, error, cookie = struct.unpack(">IIQ", self.receive(16))
        assert (magic, cookie) == (0x67446698, 7)
        if error:
            raise RefusedError(error)

    def read(self, offset, size):
        self.call(READ, offset, size)
        return self.receive(size)

    def write(self, offset, data, flags=0):
        self.call(WRITE, offset, len(data), data, flags)

    def is_cut_off(self):
        """Waits for the server's next move."""
        try:
            self.receive(1)
        except (ConnectionError, ssl.SSLError):
            return True
        return False


def connect(server, name=None):
    """Logs in if the server has a login."""
    client = Client(server)
    try:
        if server.login:
            client.log_in(*key_of(server))
        return client if name is None else client.go(name)
    except BaseException:
        client.socket.close()
        raise
