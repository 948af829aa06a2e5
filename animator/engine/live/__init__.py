"""A portrait that follows a camera."""
