"""What can stand between a plant and the coordinator: a slow link, a cut one, a company proxy."""

import asyncio
import contextlib
import ssl
import threading
import time

from fedinspect.web.certificates import ServerTls


class Link:
    """Relays TCP to a port on loopback, with a delay and a rate each way, and counts the bytes."""

    def __init__(self, port, *, delay=0.0, bits_a_second=float("inf")):
        self._target, self._delay, self._rate = port, delay, bits_a_second / 8
        self.bytes, self._free_at = {"up": 0, "down": 0}, {"up": 0.0, "down": 0.0}
        self.sent = None
        """Set it to a bytearray to keep all that goes up."""
        self.is_cut, self._open = False, set()
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.port = self._server.sockets[0].getsockname()[1]
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def cut(self):
        self.is_cut = True
        self._loop.call_soon_threadsafe(lambda: [writer.transport.abort() for writer in list(self._open)])

    def close(self):
        self.cut()
        self._loop.call_soon_threadsafe(self._server.close)

    async def _connect(self, reader, writer):
        return await asyncio.open_connection("127.0.0.1", self._target)

    async def _serve(self, reader, writer):
        writers = {writer}
        with contextlib.suppress(OSError, asyncio.IncompleteReadError):
            if not self.is_cut and (far := await self._connect(reader, writer)):
                writers.add(far[1])
                self._open |= writers
                await asyncio.gather(self._pump(reader, far[1], "up"), self._pump(far[0], writer, "down"))
        self._open -= writers
        for one in writers:
            one.close()

    async def _pump(self, reader, writer, way):
        queue = asyncio.Queue()

        async def deliver():
            while (item := await queue.get()) and not writer.is_closing():
                await asyncio.sleep(item[0] - time.monotonic())
                writer.write(item[1])
            writer.close()

        delivering = asyncio.ensure_future(deliver())
        with contextlib.suppress(OSError):
            while piece := await reader.read(1 << 15):
                self.bytes[way] += len(piece)
                if way == "up" and self.sent is not None:
                    self.sent += piece
                self._free_at[way] = max(self._free_at[way], time.monotonic()) + len(piece) / self._rate
                queue.put_nowait((self._free_at[way] + self._delay, piece))
        queue.put_nowait(None)
        await delivering


class ResigningProxy(Link):
    """An HTTP proxy that opens TLS with a CA of its own. It leads to the one port only."""

    def __init__(self, port, folder):
        self._tls = ServerTls(folder, [], None)
        self.ca_file = folder / "proxy-ca.pem"
        self.ca_file.write_text(ssl.DER_cert_to_PEM_cert(self._tls.pinned))
        self.refuses = False
        super().__init__(port)

    async def _connect(self, reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(
            b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n"
            if self.refuses
            else b"HTTP/1.1 200 OK\r\n\r\n"
        )
        if self.refuses:
            return None
        await writer.start_tls(self._tls.context)
        trusting = ssl.create_default_context()
        trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
        return await asyncio.open_connection("127.0.0.1", self._target, ssl=trusting)
