applications:
  - name: batching
    import_path: deployment:app
    route_prefix: /
    deployments:
      - name: Embedder
        num_replicas: 1
        # This also limits the batch size, and Serve's default is 5. At twice max_batch_size, the
        # next batch fills while this one runs.
        max_ongoing_requests: 64
        ray_actor_options:
          num_gpus: 1
