# A batch job. No instance runs until you submit it:
#   raydock batch submit batch summaries --input model_packages/summaries/articles.jsonl --follow
region: us-west-2

jobs:
  summaries:
    package: model_packages/summaries
    instance_type: g6.xlarge
