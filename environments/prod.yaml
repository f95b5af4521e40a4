# yaml-language-server: $schema=../docs/environment.schema.json
# Two GPU instances, which bill by the hour until `npx cdk destroy -c env=prod --all`.
# Set `account`, so that another account's credentials are refused.
region: us-west-2

services:
  sentiment:
    package: model_packages/sentiment
    target: sagemaker
    instance_type: ml.g5.xlarge
    instances: {min: 1, max: 4}

  sentiment-host:
    package: model_packages/sentiment
    target: ec2
    instance_type: g5.xlarge
