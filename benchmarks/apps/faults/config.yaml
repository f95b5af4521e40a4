applications:
  - name: echo
    route_prefix: /echo
    import_path: deployment:echo
  - name: work
    route_prefix: /work
    import_path: deployment:work
