"""The live session, its window and its outputs."""
