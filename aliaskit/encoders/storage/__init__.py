"""The versioned format in which fitted encoders are saved and pickled."""
