"""What takes more than one pass: a drain, an order to the agent, or a wait for proof that they worked."""

from .drains import Drain
from .intents import Intent, Look, Note, OpenOrder, Timer, telling_of
from .orders import Order, order_id
from .waits import Wait
