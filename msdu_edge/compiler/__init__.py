"""FP16 and Q/DQ graphs, the engine builder and its cache. Needs no torch."""
