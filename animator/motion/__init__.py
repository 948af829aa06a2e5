"""A driver's landmarks to the source's: pose, expression, smoothing, retargeting, and the motion file."""
