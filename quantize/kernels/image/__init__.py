"""Kernels and helpers that read pixels and convert colours."""
