"""What takes more than one pass: a drain, or an order to the node's agent."""
