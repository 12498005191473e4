"""Type-annotated inner loops, which `jit` compiles to machine code."""
