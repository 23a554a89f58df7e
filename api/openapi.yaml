openapi: 3.0.3
info:
  title: lance-commitd
  version: 0.1.0
paths: {}
