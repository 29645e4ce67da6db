"""The real settings, kept away from the developer's own data."""

import atexit
import os
import shutil
import tempfile

for name in [name for name in os.environ if name.startswith("LINEUP_") and not name.startswith("LINEUP_TEST_")]:
    del os.environ[name]
os.environ["LINEUP_DATA_DIR"] = tempfile.mkdtemp(prefix="lineup-test-")
atexit.register(shutil.rmtree, os.environ["LINEUP_DATA_DIR"], ignore_errors=True)

from lineup.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
DATABASES["default"]["TEST"] = {"NAME": ":memory:"}  # noqa: F405
