"""The sealed netchannel."""
