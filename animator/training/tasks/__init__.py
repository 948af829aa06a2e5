"""Each model's losses and evaluation."""
