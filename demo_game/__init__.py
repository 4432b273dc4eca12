"""A small top-down arena that shows everything `engine_voip` does, through its public API alone."""
