"""Maintenance profiles, in the format of sapcc/maintenance-controller."""
