load_from:
  - python_module: ncf_pipeline.definitions
