"""Networks, which take and give tensors, and their weights."""
