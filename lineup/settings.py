"""Django's settings, from the `LINEUP_*` environment variables described in docs/team.md."""

from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

from lineup import data_folder

# Any of them can come from a file instead: LINEUP_SECRET_KEY_FILE=/run/secrets/key.
env = environ.FileAwareEnv()


def setting(name: str, default: str = "") -> str:
    """Without the line break that ends a file."""
    return str(env.str(f"LINEUP_{name}", "")).strip() or default


PACKAGE = Path(__file__).parent
# A wheel carries the templates and static files inside the package; a checkout keeps them beside it.
ASSETS = PACKAGE / "assets" if (PACKAGE / "assets").is_dir() else PACKAGE.parent
DATA_DIR = data_folder.prepare(setting("DATA_DIR"))

BROKER_URL = setting("BROKER_URL")
# Byte for byte, since routes' keys are encrypted under it.
SECRET_KEY = env.str("LINEUP_SECRET_KEY", "")
if BROKER_URL and not SECRET_KEY:
    raise ImproperlyConfigured(
        "Set LINEUP_SECRET_KEY, the same on the site and on every worker: it encrypts routes' keys."
    )
SECRET_KEY = SECRET_KEY or data_folder.secret_key(DATA_DIR)

# Seconds. A worker that is silent for a lease has its requests marked unknown.
LEASE = float(setting("LEASE_SECONDS", "10"))
GRACE = float(setting("GRACE_SECONDS", "30"))

PUBLIC_URL = setting("PUBLIC_URL").rstrip("/")
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *setting("ALLOWED_HOSTS").replace(",", " ").split()]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(urlsplit(PUBLIC_URL).hostname or "")
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
if PUBLIC_URL.startswith("https://"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = ["^healthz$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

database = env.db_url_config(setting("DATABASE_URL", "sqlite://"))
if "sqlite" in database["ENGINE"]:
    database = {
        "ENGINE": "lineup.sqlite",
        "NAME": DATA_DIR / "lineup.sqlite3" if database["NAME"] == ":memory:" else database["NAME"],
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            # secure_delete overwrites erased text instead of leaving it in free pages.
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON",
        },
    }
elif "postgresql" in database["ENGINE"]:
    # A short reconnect_timeout keeps the pool from backing off for minutes after an outage.
    pool = {"min_size": 1, "max_size": 16, "timeout": 10, "reconnect_timeout": 3}
    database["OPTIONS"] = (
        {"connect_timeout": 5, "tcp_user_timeout": 10_000} | database.get("OPTIONS", {}) | {"pool": pool}
    )
    database["CONN_HEALTH_CHECKS"] = True
else:
    raise ImproperlyConfigured("LINEUP_DATABASE_URL must be a postgres:// or sqlite:// URL.")
DATABASES = {"default": database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.humanize",
    "django_htmx",
    "axes",
    "planner",
    "runs",
    "lineup",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "lineup.middleware.every_answer",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "lineup.middleware.SignInRequired",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "lineup.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "django.templatetags.static",
                "django.contrib.humanize.templatetags.humanize",
                "planner.filters",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "runs.views.chrome.chrome",
            ],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSETS / "static"]
# Served straight from the package, so there is nothing to collect.
SERVESTATIC_USE_FINDERS = True
SERVESTATIC_USE_MANIFEST = False

AUTH_USER_MODEL = "planner.User"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"} for name in ("MinimumLength", "CommonPassword")
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "plan"
# Cookies ignore the port, so other sites on this machine would overwrite ones with Django's usual names.
SESSION_COOKIE_NAME = "lineup_session"
CSRF_COOKIE_NAME = "lineup_csrf"
# By user and address together, so that nobody can lock out a colleague or a whole office.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=5)
AXES_RESET_ON_SUCCESS = True
AXES_LOCKOUT_TEMPLATE = "people/locked.html"
AXES_DISABLE_ACCESS_LOG = True
AXES_VERBOSE = False

DATA_UPLOAD_MAX_MEMORY_SIZE = 64 * 2**20
DATA_UPLOAD_MAX_NUMBER_FIELDS = 10_000
TIME_ZONE = setting("TIME_ZONE", "UTC")
USE_I18N = False

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "{asctime} {levelname} {name}: {message}", "style": "{"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    # A 4xx is the caller's news, and its path can hold a one-time link.
    "loggers": {"django.request": {"level": "ERROR"}},
}
