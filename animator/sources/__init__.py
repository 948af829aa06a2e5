"""What is animated: a photo or a video."""
