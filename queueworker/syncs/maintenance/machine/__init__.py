"""The state machine. node_pass.py is one pass over a node, and profile_pass.py tells the story of a visit."""
