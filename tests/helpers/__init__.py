"""Code that the tests share: generated data, a project directory, patches and local services."""
