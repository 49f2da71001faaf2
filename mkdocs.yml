site_name: simstudy
site_dir: build/site
strict: true
use_directory_urls: false
exclude_docs: "*.py"
hooks: [manual/hooks.py]
extra_css: [site.css]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]

markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.highlight
  - pymdownx.arithmatex: {generic: true}
  - toc:  # The same anchors as in the repository.
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search:
      separator: '[\s\-=,()]+|\.(?!\d)'
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            members_order: source
            filters: ["!^_"]
            extensions: [manual/signatures.py]

nav:
  - Home: index.md
  - Tutorials:
      - model.md
      - tutorial.md
      - tutorial-model.md
      - tutorial-section.md
  - How-to guides:
      - own-code.md
      - r.md
      - tuning.md
      - reports.md
      - controls.md
      - archive.md
      - worst.md
      - own-claims.md
      - shrink.md
      - fit.md
      - regression.md
      - figures.md
      - clusters.md
  - Reference:
      - configuration.md
      - simulation.md
      - estimators.md
      - results.md
      - files.md
      - keys.md
      - api.md
      - changelog.md
  - Methods:
      - claims.md
      - performance.md
  - Development:
      - contributing.md
      - architecture.md
