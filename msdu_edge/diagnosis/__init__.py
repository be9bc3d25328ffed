"""What this device has, what is wrong with it, and whether each backend is right on it."""
