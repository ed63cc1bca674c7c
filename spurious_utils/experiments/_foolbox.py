"""foolbox, imported so that it needs no git program and prints no warning."""

import os
import warnings

# Its model zoo, which we never use, imports GitPython, which otherwise insists on finding git.
os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")
# It imports a name that SciPy has deprecated.
with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import foolbox as foolbox
