"""The networks, which take and return tensors, and their weights."""
