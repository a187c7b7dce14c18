from tests.maintenance.conftest import world  # noqa: F401
