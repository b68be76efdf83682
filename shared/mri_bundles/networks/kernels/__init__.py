"""Faster routes through stock layers. They change no value and no weight."""
