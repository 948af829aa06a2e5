"""The documented classes and functions, and the options that they take."""
