"""Images and landmark files. Their conventions (1-based, y up, (0, 0)) stop here."""
