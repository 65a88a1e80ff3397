site_name: aliaskit
strict: true
validation:
  links:
    not_found: ignore # The tests check every link, and some lead to files outside docs/.
theme: readthedocs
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
