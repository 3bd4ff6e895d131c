"""Repost detection by perceptual hash and pixel comparison."""
