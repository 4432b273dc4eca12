"""The default binds, and the bots' speech.

The clips are the sentences of lines.json, synthesised with Piper (https://github.com/rhasspy/piper) from three
public-domain voices of rhasspy/piper-voices: en_US-ljspeech-medium, en_US-john-medium and en_GB-cori-high.
"""
