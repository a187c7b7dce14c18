"""What a MaintenancePolicy says, and the checks that it is made of. file/policies.py compiles it."""
