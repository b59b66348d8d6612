"""The two pretrained models: SAM, which makes masks, and the image-text model, which embeds masks and texts."""
