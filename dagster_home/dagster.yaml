# One run at a time, in the order submitted, so that a backfill runs oldest first.
concurrency:
  runs:
    max_concurrent_runs: 1

run_coordinator:
  module: dagster.core.run_coordinator
  class: QueuedRunCoordinator
  config:
    dequeue_interval_seconds: 1

# Fails a run that would otherwise block the queue: one that did not start, or whose end nothing has reported in a day.
run_monitoring:
  enabled: true
  start_timeout_seconds: 180
  max_runtime_seconds: 86400
  poll_interval_seconds: 30

# A failed run is not retried. A step requests its own retries, and only for a transient error.
run_retries:
  enabled: false

telemetry:
  enabled: false

nux:
  enabled: false
