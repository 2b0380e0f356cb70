site_name: Voltprint
site_description: Transformers, phases and impedances from smart-meter readings
use_directory_urls: false

theme:
  name: readthedocs
  highlightjs: false # it would load from the network
extra_css: [manual.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Start: index.md
  - Using it:
      - Correcting your model: correct.md
      - From export to corrected records: walkthrough.md
      - The report: report.md
      - Exporting a model: export.md
      - Running at scale: scale.md
      - Accuracy: accuracy.md
  - Reference:
      - Inputs: inputs.md
      - OpenDSS models: models.md
      - pandapower nets and tables: pandapower-models.md
      - Outputs: outputs.md
      - The stored model: stored-model.md
      - Terms: terms.md
      - Python API: api.md
      - Simulators: simulator.md
  - Methods:
      - Transformers and phases: method.md
      - Supplies, energy and MV feeders: supplies.md
      - Checking the power: power-checks.md
      - Neutral faults and voltage alarms: alarms.md
      - LV cables: reconstruction.md
      - MV calibration: calibration.md
      - DCTC and its baselines: dctc.md
      - Least squares, MCMC and SMBO: parameter-paper.md
  - Contributing:
      - The code: contributing.md
