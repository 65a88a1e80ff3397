site_name: aliaskit
strict: true
validation:
  links:
    not_found: ignore # The tests check every link, and some lead to files outside docs/.
theme: readthedocs
nav:
  - Start:
      - index.md
      - walkthrough.md
  - concepts.md
  - Guides:
      - Judge an encoding:
          - audit.md
          - pipelines.md
          - vowpal-wabbit.md
          - compare.md
          - reports.md
      - Describe your design:
          - schemes.md
          - designs.md
      - Choose and serve an encoder:
          - encoders.md
          - effect-aware.md
          - click-model.md
          - shipping.md
          - embeddings.md
      - Trust coefficients:
          - coefficients.md
          - panel.md
          - aliases.md
      - Work with files and large data:
          - command-line.md
          - large-data.md
      - limits.md
  - Reference:
      - reference.md
      - measures.md
      - scheme-rules.md
      - format.md
      - sizes.md
  - Methods:
      - methods/README.md
      - methods/gain-lost.md
      - methods/audit.md
      - methods/compare.md
      - methods/effects.md
      - methods/effect-aware.md
      - methods/structure.md
  - Studies:
      - accuracy.md
      - user-models-study.md
      - calibration.md
      - quality.md
      - benchmarks.md
  - Contributing:
      - architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
            filters: ["!^_", "!_request$"]
            inherited_members: true
            heading_level: 2
            show_root_heading: true
            show_source: false
