site_name: subtick
use_directory_urls: false  # so that the site also opens from a folder
strict: true
validation: {anchors: warn, omitted_files: warn, unrecognized_links: warn}
theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]
extra_css: [site.css]
markdown_extensions: [pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            filters: ["!^_"]
            show_source: false
            show_bases: false
            merge_init_into_class: true
            separate_signature: true
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
nav:
  - Overview: index.md
  - concepts.md
  - results.md
  - For researchers: [first-run.md, tutorial.md, budget.md, own-observer.md, training.md, neural.md,
       sb3.md]
  - For owners: [lerobot.md, your-arm.md, desk.md]
  - Reference:
      [env.md, controllers.md, evaluate.md, bridge.md, logs.md, fit.md, formats.md, speed.md,
       study.md, features.md, architecture.md, api.md]
