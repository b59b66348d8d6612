"""From a score for each Gaussian to separate things in 3D."""
