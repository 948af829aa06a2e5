"""The streaming pipeline, and the devices that it runs on."""
