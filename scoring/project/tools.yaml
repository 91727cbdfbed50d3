pypi:
  pytest: "9.2.0"
