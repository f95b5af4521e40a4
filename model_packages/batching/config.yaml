applications:
  - name: batching
    import_path: deployment:app
    route_prefix: /
    deployments:
      - name: Embedder
        num_replicas: 1
        # No batch is larger than this, and Serve's default is 5. Twice max_batch_size lets the
        # next batch fill while this one runs.
        max_ongoing_requests: 64
        ray_actor_options:
          num_gpus: 1
