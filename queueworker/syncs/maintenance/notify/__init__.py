"""The built-in notifiers, and the schedules that say when one is due."""
