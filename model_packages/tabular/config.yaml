applications:
  - name: tabular
    import_path: deployment:app
    route_prefix: /
    deployments:
      - name: Iris
        num_replicas: 1
        max_ongoing_requests: 32
