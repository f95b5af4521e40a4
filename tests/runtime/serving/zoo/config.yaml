http_options:
  port: 8123
  root_path: /behind
applications:
  - name: plain
    route_prefix: /
    import_path: animals:plain
  - name: api
    route_prefix: /v1/api
    import_path: animals:api
  - name: built
    route_prefix: /built
    import_path: animals:build
    args: {greeting: "yes"}
    runtime_env:
      env_vars: {COLOUR: teal}
    deployments:
      - name: Configured
        user_config: {threshold: 0.25}
  - name: composed
    route_prefix: /composed
    import_path: animals:composed
  - name: sleepy
    route_prefix: /sleepy
    import_path: animals:whoami
    deployments:
      - name: WhoAmI
        autoscaling_config: {min_replicas: 0, max_replicas: 1}
  - name: twins
    route_prefix: /twins
    import_path: animals:whoami
    deployments:
      - name: WhoAmI
        autoscaling_config: {min_replicas: 2, max_replicas: 500}
  - name: multiplexed
    route_prefix: /multiplexed
    import_path: animals:multiplexed
  - name: routed
    route_prefix: /routed
    import_path: animals:whoami
    deployments:
      - name: WhoAmI
        num_replicas: 2
        request_router_config: {request_router_class: routers:AlwaysFirst}
  - name: hidden
    route_prefix: null
    import_path: animals:whoami
