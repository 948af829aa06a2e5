"""Measures of the product's quality and speed, by judges that are not its own models."""
