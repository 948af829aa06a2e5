"""A source and its moved landmarks to frames."""
