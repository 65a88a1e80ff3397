"""From frames, engines and files to the values of `data`."""
