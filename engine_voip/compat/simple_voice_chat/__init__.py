"""A relay for unmodified Simple Voice Chat 2.6 clients."""
