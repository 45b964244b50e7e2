site_name: Precondor
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions: [pymdownx.superfences, tables]
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., stencil]
          options:
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Solving:
      - accuracy.md
      - sequences.md
      - batches.md
      - factorisation.md
      - matrix_free.md
      - least_squares.md
      - troubleshooting.md
  - With other software:
      - scipy.md
      - gradients.md
      - petsc.md
      - recipes.md
      - deployment.md
  - The adviser:
      - service.md
      - training.md
  - performance.md
  - Tuning tools:
      - tuning.md
      - stencil.md
  - Reference:
      - reference/python.md
      - reference/solvers.md
      - reference/command.md
      - reference/files.md
      - reference/scipy.md
      - reference/petsc.md
      - reference/service.md
      - reference/autotune.md
      - reference/formats.md
  - For contributors:
      - internals/architecture.md
      - internals/checking.md
      - internals/direct.md
      - internals/multigrid.md
      - internals/models.md
