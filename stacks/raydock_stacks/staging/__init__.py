"""A service's weights, put in the bucket during a deploy."""
