"""The image's health check: exits 0 when the runtime in this container is healthy."""

import sys
import urllib.request

from raydock_runtime.host.scratch import HEALTH_URL_FILE, live_folders


def answers(url: str, timeout: float = 2) -> bool:
    """Whether a GET succeeds. It never goes through a proxy that the environment names."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        opener.open(url, timeout=timeout).close()
    except OSError:
        return False
    return True


def main() -> int:
    files = [folder / HEALTH_URL_FILE for folder in live_folders()]
    return 0 if files and all(file.exists() and answers(file.read_text()) for file in files) else 1


if __name__ == "__main__":
    sys.exit(main())
