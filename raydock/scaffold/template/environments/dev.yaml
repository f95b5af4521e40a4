# yaml-language-server: $schema=schema.json
project: "$project"        # the prefix of every stack and endpoint name
region: us-west-2
# account: "111122223333"  # set it to prevent a deploy to another account

services:
  hello:
    package: model_packages/hello
    target: sagemaker
    instance_type: ml.m5.large
