applications:
  - name: audio
    import_path: deployment:app
    route_prefix: /
    deployments:
      - name: Transcriber
        num_replicas: 1
        # Each request holds its whole file in memory.
        max_ongoing_requests: 8
        ray_actor_options:
          num_gpus: 1
