"""One model under many encodings, scored on held-out rows."""
