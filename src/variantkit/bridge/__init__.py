"""The gRPC server through which LocalAI drives an engine.

An exported backend carries a copy as the top-level package `bridge`, so it imports nothing else of variantkit.
"""
