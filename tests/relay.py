"""A TCP proxy on loopback that can cut, stall and lose replies."""

import asyncio
import collections
import random
import re
import threading

HTTP_REQUEST = re.compile(rb"(GET|PUT|POST|DELETE|HEAD) /")


class Relay:
    """`requests` counts the HTTP requests that have passed, by method."""

    def __init__(self, target_port):
        self.target_port = target_port
        self.requests, self.replies_lost = collections.Counter(), 0
        self.chance, self.loss, self.is_cut = random.Random(1), 0, False
        self.flowing, self.writers = asyncio.Event(), set()
        self.flowing.set()
        started = threading.Event()
        self.thread = threading.Thread(target=asyncio.run, args=[self._run(started)], daemon=True)
        self.thread.start()
        started.wait()

    def cut(self):
        """Resets every connection, and each new one."""
        self.is_cut = True
        self.loop.call_soon_threadsafe(self._reset_all)

    def stall(self):
        """Holds all bytes until it is healed, even those of a client that has given up by then."""
        self.loop.call_soon_threadsafe(self.flowing.clear)

    def lose_replies(self, share):
        """Resets a connection instead of passing on that share of replies."""
        self.loss = share

    def heal(self):
        self.is_cut, self.loss = False, 0
        self.loop.call_soon_threadsafe(self.flowing.set)

    def close(self):
        self.loop.call_soon_threadsafe(self.closing.set)
        self.thread.join()

    def _reset_all(self):
        for writer in self.writers:
            writer.transport.abort()

    async def _run(self, started):
        self.loop, self.closing = asyncio.get_running_loop(), asyncio.Event()
        listener = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = listener.sockets[0].getsockname()[1]
        started.set()
        await self.closing.wait()
        listener.close()
        self._reset_all()

    async def _serve(self, from_client, to_client):
        writers = {to_client}
        try:
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self.target_port)
            writers.add(to_server)
            self.writers |= writers
            if not self.is_cut:
                await asyncio.gather(
                    self._pump(from_client, to_server, is_reply=False),
                    self._pump(from_server, to_client, is_reply=True),
                )
        except (OSError, asyncio.CancelledError):
            pass
        finally:
            self.writers -= writers
            for writer in writers:
                writer.transport.abort()

    async def _pump(self, reader, writer, is_reply):
        while chunk := await reader.read(1 << 20):
            await self.flowing.wait()
            if is_reply and self.chance.random() < self.loss:
                self.replies_lost += 1
                raise ConnectionResetError
            if not is_reply and (request := HTTP_REQUEST.match(chunk)):
                self.requests[request[1].decode()] += 1
            writer.write(chunk)
            await writer.drain()
        await self.flowing.wait()
        writer.close()
