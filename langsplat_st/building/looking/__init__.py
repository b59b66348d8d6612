"""Decides where SAM looks, in rounds: each round is led by what the earlier ones found in 3D."""
