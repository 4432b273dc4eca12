"""Talk with real ioquake3."""
