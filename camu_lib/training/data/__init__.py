"""Splits, augmentation and the training dataset."""
