"""Every private import, patch and undocumented variable of Ray. Tests fail when Ray changes one."""
