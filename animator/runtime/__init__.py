"""Threads, devices, streams and memory."""
