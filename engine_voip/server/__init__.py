"""`voice_server.VoiceServer`: sessions, checks, limits and bundling around the router. It never decodes."""
