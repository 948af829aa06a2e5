"""The face's topology, pose and shape, and the actions that change it."""
