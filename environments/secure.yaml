# yaml-language-server: $schema=../docs/environment.schema.json
# What a company's security review asks for: see docs/security.md. Every ID and ARN is an example,
# so put your own in before you deploy.
account: "111122223333"
region: us-west-2
kms_key: arn:aws:kms:us-west-2:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab
permissions_boundary: arn:aws:iam::111122223333:policy/boundary
vpc:
  id: vpc-0123456789abcdef0
  subnets: [subnet-0aaa1111, subnet-0bbb2222]
  public_subnets: [subnet-0ccc3333, subnet-0ddd4444]
alarm_emails: [oncall@example.com]
log_retention_days: 365
request_retention_days: 14

services:
  # No network and no credentials, so the model comes as `weights`. One call in ten is saved.
  isolated:
    package: model_packages/sentiment
    target: sagemaker
    instance_type: ml.m5.xlarge
    cpu_only: true
    instances: {min: 2, max: 4}
    weights: &distilbert
      model: hf://distilbert/distilbert-base-uncased-finetuned-sst-2-english@714eb0fa89d2f80546fda750413ed43d93601a13
    in_vpc: true
    network_isolation: true
    capture_percent: 10

  # In your VPC, under a role that you manage: `raydock policy role secure queued`.
  queued:
    package: model_packages/sentiment
    target: sagemaker
    mode: async
    instance_type: ml.g5.xlarge
    instances: {min: 0, max: 2}
    in_vpc: true
    role: arn:aws:iam::111122223333:role/models/queued

  # On the internet, behind HTTPS and API keys. The hosts are in the private subnets.
  public:
    package: model_packages/sentiment
    target: ec2
    instance_type: g5.xlarge
    instances: 2
    weights: *distilbert
    api_keys: secure/api-keys
    domain:
      name: sentiment.example.com
      hosted_zone: {id: Z0123456789ABCDEFGHIJ, name: example.com}
    public: true

jobs:
  summaries:
    package: model_packages/summaries
    instance_type: g6.xlarge
