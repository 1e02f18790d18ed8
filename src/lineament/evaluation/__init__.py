"""Measuring models against labelled images."""
