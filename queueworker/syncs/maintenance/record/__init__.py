"""What maintenance keeps on a Node, and the index tags that follow from it."""
