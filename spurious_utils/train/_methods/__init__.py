"""The training methods. A new one is a file here, and its name in the package's ``__all__``."""
