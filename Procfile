watcher: queueworker watch
worker: queueworker work
writer: queueworker write
dashboard: queueworker dashboard
