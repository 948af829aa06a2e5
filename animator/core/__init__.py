"""Typed batches, the face's state, options, errors and limits."""
