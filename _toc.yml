format: jb-book
root: chapters/00_intro
parts:
  - caption: Foundations
    numbered: 1
    chapters:
      - file: chapters/01_causal_models
      - file: chapters/02_minimal_sufficient_causes
      - file: chapters/03_attacks
  - caption: CaRI
    numbered: 1
    chapters:
      - file: chapters/04_cari
      - file: chapters/05_generalisation
      - file: chapters/06_benchmarks
      - file: chapters/07_representations
  - caption: CSG
    numbered: 1
    chapters:
      - file: chapters/08_csg
      - file: chapters/09_csg_theory
      - file: chapters/10_shifted_mnist
      - file: chapters/11_photographs
  - caption: Beyond the papers
    numbered: 1
    chapters:
      - file: chapters/12_finding_causes
      - file: chapters/13_your_data
        sections:
          - file: chapters/13_your_method
      - file: chapters/14_scorecard
  - caption: Manual
    chapters:
      - file: docs/tables
      - file: docs/estimators
      - file: docs/causes
      - file: docs/extending
      - file: docs/library
      - file: docs/robustness
      - file: docs/data
      - file: docs/photographs
      - file: docs/reproducing
      - file: docs/records
      - file: docs/speed
      - file: docs/instructors
      - file: docs/writing
      - file: docs/publishing
  - caption: Reference
    chapters:
      - file: docs/notation
      - file: docs/glossary
      - file: docs/status
      - file: docs/references
