ignore_checks:
  # The CDK lists a role in DependsOn beside its policy, though a reference already implies it.
  - W3005
