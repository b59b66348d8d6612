"""Lets one set of Markdown files work both in the repository and as a mkdocs site.

The README becomes the site's first page, and the repository files that pages link to are copied into the site.
"""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
_LINK_OUT_OF_DOCS = re.compile(r"\]\(\.\./([^)#]+)\)")


def _readme() -> str:
    """With its links made relative to docs/."""
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    return re.sub(r"\]\((?!http|#)", "](../", text).replace("](../docs/", "](")


def on_files(files: Files, config: Any) -> Files:
    texts = [_readme(), *(file.content_string for file in files.documentation_pages())]
    for name in {name for text in texts for name in _LINK_OUT_OF_DOCS.findall(text)}:
        files.append(File.generated(config, f"files/{name}.txt", abs_src_path=str(ROOT / name)))
    files.append(File.generated(config, "index.md", content=texts[0]))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    return _LINK_OUT_OF_DOCS.sub(r"](files/\1.txt)", markdown)
