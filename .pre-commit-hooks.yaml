- id: opreg-gen-check
  name: generated code matches the specs
  entry: opreg gen --all --check
  language: python
  files: ^(specs|generated)/
  pass_filenames: false
