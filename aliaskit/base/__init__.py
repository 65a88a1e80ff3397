"""What every layer uses: errors, checks of arguments, wording, threads, compiling and types."""
