applications:
  - name: pair
    route_prefix: /pair
    import_path: deployment:app
    deployments: [{name: Work, num_replicas: 2, max_ongoing_requests: 1}]
  - name: growing
    route_prefix: /growing
    import_path: deployment:app
    deployments:
      - name: Work
        max_ongoing_requests: 1
        autoscaling_config:
          max_replicas: 3
          metrics_interval_s: 0.5
          look_back_period_s: 2
          upscale_delay_s: 0
          downscale_delay_s: 5
  - name: shrinking
    route_prefix: /shrinking
    import_path: deployment:app
    deployments:
      - name: Work
        max_ongoing_requests: 1
        autoscaling_config:
          initial_replicas: 2
          max_replicas: 2
          downscale_delay_s: 0
          upscale_delay_s: 0
          policy: {policy_function: "policy:two_until_told"}
  - name: shared
    route_prefix: /shared
    import_path: deployment:app
