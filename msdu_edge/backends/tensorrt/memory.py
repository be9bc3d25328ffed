"""Device memory whose size follows the frames: scratch space, and the luma that results keep."""

import weakref
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from msdu_edge.backends.tensorrt.driver import allocate, call, download
from msdu_edge.backends.tensorrt.turns import Turns
from msdu_edge.errors import MsduError

MOST_LUMA_BYTES = 2**27  # on the GPU, beside one batch; older luma goes to the host


class Scratch:
    """One block for the work of one stream, replaced when a frame needs a larger one."""

    def __init__(self, stream: object, cleanup: ExitStack) -> None:
        self._stream, self._pointer, self._size = stream, 0, 0
        self._cleanup = cleanup.enter_context(ExitStack())

    def at_least(self, size: int) -> int:
        """The address of `size` bytes."""
        if size > self._size:
            call("cuStreamSynchronize", self._stream)
            self._size = 0
            self._cleanup.close()
            self._pointer, self._size = allocate(size, self._cleanup), size
        return self._pointer


class DeviceLuma:
    """A frame's luma. It stays on the GPU until it is called for, or the room is needed."""

    def __init__(
        self, pointer: int, shape: tuple[int, int], turns: Turns, give_back: Callable[[int], None]
    ) -> None:
        self.pointer, self.shape, self._turns = pointer, shape, turns
        self._host: np.ndarray | None = None
        self._give_back = weakref.finalize(self, give_back, pointer)
        self._give_back.atexit = False

    def __call__(self) -> np.ndarray:
        if self._host is not None:
            return self._host
        try:
            with self._turns.take():
                return self.download()
        except MsduError:
            if self._host is None:  # or else another thread has just closed the detector
                raise
            return self._host

    def download(self) -> np.ndarray:
        """Move it to the host. The context must be current, and the luma written."""
        if self._host is None:
            self._host = download(self.pointer, self.shape, np.uint8)
            self._give_back()
        return self._host


class LumaPool:
    """Lends blocks to results, and uses them again when those go. Closing frees them all."""

    def __init__(self, turns: Turns, wait_for_writes: Callable[[], None]) -> None:
        self._turns, self._wait_for_writes = turns, wait_for_writes
        self._sizes: dict[int, int] = {}  # of every block, by its address
        self._lent: dict[int, weakref.ref[DeviceLuma]] = {}  # the oldest first
        self._lent_bytes = 0
        self._spare: list[int] = []
        self._returned: deque[int] = deque()  # filled by the garbage collector, in any thread
        turns.cleanup.callback(self._close)

    def make_room(self) -> None:
        """Bring what is lent under the limit."""
        self._take_back()
        while self._lent_bytes > MOST_LUMA_BYTES:
            self._wait_for_writes()
            if luma := next(iter(self._lent.values()))():
                luma.download()
            if not self._returned:  # its finaliser is running in another thread
                return
            self._take_back()

    def lend(self, shape: tuple[int, int]) -> DeviceLuma:
        """Room for one frame's luma."""
        size = shape[0] * shape[1]
        pointer = next((one for one in self._spare if size <= self._sizes[one] <= 2 * size), 0)
        if pointer:
            self._spare.remove(pointer)
        else:
            while self._spare and sum(self._sizes.values()) + size > MOST_LUMA_BYTES:
                self._free(self._spare.pop(0))
            pointer = int(call("cuMemAlloc", size))
            self._sizes[pointer] = size
        luma = DeviceLuma(pointer, shape, self._turns, self._returned.append)
        self._lent[pointer] = weakref.ref(luma)
        self._lent_bytes += self._sizes[pointer]
        return luma

    def _take_back(self) -> None:
        while self._returned:
            self._spare.append(self._returned.popleft())
            del self._lent[self._spare[-1]]
            self._lent_bytes -= self._sizes[self._spare[-1]]

    def _free(self, pointer: int) -> None:
        del self._sizes[pointer]
        call("cuMemFree", pointer)

    def _close(self) -> None:
        for lent in self._lent.values():
            if not self._turns.at_exit and (luma := lent()):
                luma.download()
        for pointer in list(self._sizes):
            self._free(pointer)
