"""Augmentation, losses and the training loop. Needs torch."""
