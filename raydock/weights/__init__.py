"""Copies weights from the Hub. It runs in CodeBuild too, where only boto3 is installed."""
