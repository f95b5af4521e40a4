"""Work that a deploy does inside the account, in CodeBuild."""
