"""From photos and words to scores on Gaussians."""
