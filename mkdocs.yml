site_name: langsplat_st
theme:
  name: readthedocs
  highlightjs: false  # so that the pages load nothing from other hosts
use_directory_urls: false  # so that site/index.html works without a server
hooks: [docs/mkdocs_hooks.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  anchors: warn
markdown_extensions: [pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {show_root_heading: true, show_source: false, heading_level: 3, members_order: source, inherited_members: true}
nav:
  - Overview: index.md
  - Building and asking: scenes.md
  - Editing and exporting: editing.md
  - The app: app.md
  - Captures and training: training.md
  - Evaluation: evaluation.md
  - The rasterizer: rasterizer.md
  - Conventions and files: scene-format.md
  - How it works: method.md
  - The tree of things: things.md
  - Results: results.md
  - API reference: api.md
  - Architecture: architecture.md
  - Glossary: glossary.md
