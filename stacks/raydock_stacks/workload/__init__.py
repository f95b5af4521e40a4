"""What a service or job has wherever it runs: a container, permissions, a log and alarms."""
