"""The files that LangSplat and its relatives write."""
