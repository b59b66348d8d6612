"""From a text, a picture or a click to things."""
