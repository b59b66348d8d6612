"""LangSplat's recipe, as a baseline: its masks and crops, its autoencoder, and its fitted latents."""
