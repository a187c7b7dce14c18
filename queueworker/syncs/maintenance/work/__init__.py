"""What takes more than one pass: a drain, or an order to the node's agent."""

from .drains import Drain
from .intents import Intent, Look, Note, OpenOrder, Timer, telling_of
from .orders import Order, order_id
