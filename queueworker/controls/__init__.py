"""What operators do by hand: pausing, and running keys again; and who they are."""
