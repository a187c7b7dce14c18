"""The built-in syncs: each folder, with its Sync and its Reporters. It may also have a commands.py."""

BUILT_IN = {
    "masters": ["sync.MastersSync", "reporter.Masters"],
    "machines": ["sync.MachinesSync", "reporter.MachineHints"],
    "node_config": ["sync.NodeConfigSync"],
    "maintenance": ["sync.MaintenanceSync", "reports.Explainer", "reports.Overview", "reports.Nights"],
    "agents": ["sync.AgentsSync"],
    "update_state": ["reporter.UpdateState"],
}
