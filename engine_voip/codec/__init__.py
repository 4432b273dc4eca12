"""Speex and Opus behind one interface."""
