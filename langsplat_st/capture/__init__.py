"""Photos and their poses: COLMAP models, transforms.json, videos, and labels for evaluation."""
