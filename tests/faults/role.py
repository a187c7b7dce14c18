"""queueworker with a wrong clock, or with its budget guard broken on purpose."""

import os
import time
from datetime import timedelta

from queueworker.formats import times

if __name__ == "__main__":
    skew, true_now, true_time = float(os.environ.get("SKEW", "0")), times.utcnow, time.time
    times.utcnow = lambda: true_now() + timedelta(seconds=skew)
    time.time = lambda: true_time() + skew

    from queueworker.cli import main
    from queueworker.syncs.maintenance.sync import MaintenanceSync

    if os.environ.get("BROKEN_GUARD"):
        MaintenanceSync.admit = lambda *_: []
    main()
