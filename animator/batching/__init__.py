"""Many jobs in one run, on this machine or a Ray cluster."""
