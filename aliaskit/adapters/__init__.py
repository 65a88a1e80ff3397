"""The assignment out of any encoder, ours or not."""
