"""Choosing experiments."""
