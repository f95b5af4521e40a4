applications:
  - name: entities
    import_path: deployment:app
    route_prefix: /
    deployments:
      - name: Entities
        num_replicas: 1
        max_ongoing_requests: 64
        user_config:
          threshold: 0.8
        ray_actor_options:
          # It mostly waits for Tagger, so it reserves no CPU.
          num_cpus: 0
      - name: Tagger
        num_replicas: 2
        max_ongoing_requests: 32
        ray_actor_options:
          num_gpus: 0.5
