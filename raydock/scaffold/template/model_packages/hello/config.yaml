applications:
  - name: hello
    route_prefix: /
    import_path: deployment:app
    deployments:
      - name: LanguageGuesser
        num_replicas: 1
        ray_actor_options:
          num_cpus: 1
