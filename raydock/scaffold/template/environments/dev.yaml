# yaml-language-server: $schema=schema.json
project: "$project"        # prefixes the name of every stack and endpoint
region: us-west-2
# account: "111122223333"  # with it, another account's credentials are refused

services:
  hello:
    package: model_packages/hello
    target: sagemaker
    instance_type: ml.m5.large
