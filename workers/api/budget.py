"""A bound on the memory that all requests under way hold together."""

import asyncio

from nearkin.schema.errors import Unavailable

QUEUE_SECONDS = 30
FREE_BYTES = 64 << 10  # a connection buffers as much anyway


class Budget:
    """A request takes no more than it leaves, so large ones never shut out smaller ones.

    One request at a time goes uncounted, or several that each hold a part could wait for each other.
    """

    def __init__(self, size: int) -> None:
        self.free = size
        self._held: dict[int, int] = {}
        self._uncounted: int | None = None
        self._released = asyncio.Event()

    async def hold(self, holder: int, size: int, patient: bool = True) -> None:
        """Raise what `holder` has to `size`, once there is room. Raises `Unavailable` rather than wait without end."""
        if size <= max(FREE_BYTES, held := self._held.get(holder, 0)):
            return
        try:
            async with asyncio.timeout(QUEUE_SECONDS * patient):
                while self.free - (size - held) < size and self._uncounted != holder:
                    if self._uncounted is None:
                        self.release(holder)
                        self._uncounted = holder
                    else:
                        await self._released.wait()
        except TimeoutError:
            raise Unavailable("too busy: other large requests hold the memory that this one needs") from None
        if self._uncounted != holder:
            self.free -= size - held
            self._held[holder] = size

    def release(self, holder: int) -> None:
        if holder in self._held or holder == self._uncounted:
            self.free += self._held.pop(holder, 0)
            if self._uncounted == holder:
                self._uncounted = None
            self._released.set()
            self._released = asyncio.Event()
