applications:
  - name: image
    import_path: deployment:app
    route_prefix: /
    deployments:
      - name: Classifier
        max_ongoing_requests: 32
        autoscaling_config:
          min_replicas: 1
          max_replicas: 2
          target_ongoing_requests: 16
        ray_actor_options:
          # Half each, so that both replicas fit one GPU.
          num_gpus: 0.5
