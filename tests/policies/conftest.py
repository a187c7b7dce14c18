from tests.agent.conftest import agents  # noqa: F401
from tests.maintenance.conftest import receiver, world  # noqa: F401
