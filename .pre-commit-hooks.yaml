- id: opreg-gen-check
  name: generated code matches the specs
  entry: opreg gen --all --check
  language: python
  pass_filenames: false
