"""What maintenance stores on a Node. It is spelled out here, so that a change of a name fails the tests."""

PROFILE_LABEL = "cloud.sap/maintenance-profile"
STATE_LABEL = "cloud.sap/maintenance-state"
DATA = "cloud.sap/maintenance-data"
CHAINS = "queueworker.dev/drains.v1"
CORDON = "queueworker.dev/cordon.v1"
DRAINED = "queueworker.dev/drained.v1"
PLACE = "queueworker.dev/place.v1"
VISITS = "queueworker.dev/visits.v1"

OPERATIONAL, REQUIRED, IN_MAINTENANCE = "operational", "maintenance-required", "in-maintenance"
