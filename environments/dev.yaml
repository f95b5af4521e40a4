# yaml-language-server: $schema=../docs/environment.schema.json
# A low-cost environment for trials: one CPU endpoint. docs/environment.md lists every key.
region: us-west-2

services:
  sentiment:
    package: model_packages/sentiment
    target: sagemaker
    instance_type: ml.m5.xlarge
    cpu_only: true
