# yaml-language-server: $schema=../docs/environment.schema.json
# Two GPU instances, billed by the hour until you run `npx cdk destroy -c env=prod --all`.
# Set `account` to prevent a deploy to another AWS account.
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
