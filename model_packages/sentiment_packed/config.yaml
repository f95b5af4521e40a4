applications:
  - name: sentiment_packed
    import_path: deployment:app
    route_prefix: /
    deployments:
      - name: Sentiment
        num_replicas: 1
        # Twice max_batch_size, so that the next batch fills while this one runs.
        max_ongoing_requests: 128
        ray_actor_options:
          num_gpus: 1
