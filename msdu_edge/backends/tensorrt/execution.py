"""One part of an engine, with its buffers and its CUDA graph."""

import functools
import logging
from contextlib import ExitStack
from typing import Any

import numpy as np

from msdu_edge._support.parallel import chunks
from msdu_edge.backends.tensorrt.driver import Context, allocate, api, call
from msdu_edge.backends.tensorrt.engine import Engine
from msdu_edge.backends.tensorrt.plan import Plan
from msdu_edge.backends.tensorrt.toolkit import Toolkit
from msdu_edge.errors import BackendError
from msdu_edge.model.parts import Part

logger = logging.getLogger(__name__)


class Execution:
    """Use it from one thread at a time, with the CUDA context current. `cleanup` frees it.

    One frame's work is captured as a CUDA graph here, and never while serving, because a capture
    clashes with a device-wide wait in the app's other threads. Batches are enqueued plainly.
    """

    def __init__(
        self,
        engine: Engine,
        toolkit: Toolkit,
        context: Context,
        cleanup: ExitStack,
        part: Part,
        stream: Any,
    ) -> None:
        self.stream, self.part, self._graph = stream, part, None
        most = engine.options["batch"] * part.per_frame
        self.inputs = [allocate(most * tensor.nbytes, cleanup) for tensor in part.inputs]
        self.output = allocate(most * part.output.nbytes, cleanup)
        self.host = context.pinned((most, *part.output.shape), part.output.dtype)  # of the output
        names = [tensor.name for tensor in (*part.inputs, part.output)]
        addresses = dict(zip(names, (*self.inputs, self.output), strict=True))
        on_dla = engine.options["dla"] and part.name == "mapper"
        load = functools.partial(Plan, toolkit, engine.plans[part.name], addresses, cleanup, on_dla)
        self._plan = load()
        # A DLA's work cannot be captured. TensorRT-RTX swaps in faster kernels as it runs, and a
        # graph would freeze the first ones.
        if not on_dla and not toolkit.is_rtx:
            self._capture(cleanup)
        # The context behind a graph must never change shape, and TensorRT 8.5 gives an engine's
        # profile to just one context. So batches get a copy of the plan.
        if self._graph is not None and most > part.per_frame:
            self._plan = load()

    def compute(self, *inputs: np.ndarray) -> np.ndarray:
        """The output for any number of items on the host."""
        outputs = []
        for chunk in zip(*(chunks(one, len(self.host)) for one in inputs), strict=True):
            arrays = [np.ascontiguousarray(one) for one in chunk]
            for address, array in zip(self.inputs, arrays, strict=True):
                call("cuMemcpyHtoDAsync", address, array.ctypes.data, array.nbytes, self.stream)
            self.launch(len(chunk[0]))
            self.copy_out(len(chunk[0]))
            call("cuStreamSynchronize", self.stream)
            outputs.append(self.host[: len(chunk[0])].copy())
        return np.concatenate(outputs)

    def copy_in(self, index: int, source: int, batch: int, stream: Any) -> None:
        """Queue a copy of device memory into one of the inputs, on the stream that wrote it."""
        size = batch * self.part.inputs[index].nbytes
        call("cuMemcpyDtoDAsync", self.inputs[index], source, size, stream)

    def copy_out(self, batch: int) -> None:
        """Queue a copy of the output into `host`."""
        size = batch * self.part.output.nbytes
        call("cuMemcpyDtoHAsync", self.host.ctypes.data, self.output, size, self.stream)

    def launch(self, batch: int) -> None:
        """Queue the network for the first `batch` inputs."""
        if self._graph is not None and batch <= self.part.per_frame:
            call("cuGraphLaunch", self._graph, self.stream)
        else:
            self._plan.enqueue(self.part.inputs, batch, self.stream)

    def _capture(self, cleanup: ExitStack) -> None:
        self.launch(self.part.per_frame)  # TensorRT sets itself up in the first run of a shape
        call("cuStreamSynchronize", self.stream)
        # Thread-local mode leaves the app's other threads free to use their own streams.
        mode = api().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        call("cuStreamBeginCapture", self.stream, mode)
        try:
            with ExitStack() as scratch:
                try:
                    self.launch(self.part.per_frame)
                finally:
                    captured = call("cuStreamEndCapture", self.stream)
                    scratch.callback(call, "cuGraphDestroy", captured)
                self._graph = call("cuGraphInstantiate", captured, 0)
                cleanup.callback(call, "cuGraphExecDestroy", self._graph)
        except BackendError as error:
            logger.info("running the %s without a CUDA graph: %s", self.part.name, error)
