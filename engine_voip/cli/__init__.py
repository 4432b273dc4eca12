"""The `engine-voip` command."""
