"""What the stack and the staging script agree on. Synthesis need not load boto3 for it."""

# The build's variables. PLAN is JSON: {"hub": [...], "endpoint": {...}}.
PLAN, PACKAGE = "PLAN", "PACKAGE"


def marker(folder: str) -> str:
    """The object that says a folder is whole. It lies beside it, where no container gets it."""
    return f"{folder.removesuffix('/')}.staged"
