"""Copies of an engine that stand alone: a directory, a container image or a LocalAI backend."""
