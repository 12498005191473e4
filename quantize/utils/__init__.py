"""Atomic writes and a thread pool."""
