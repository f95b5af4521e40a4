#!/bin/bash
# EC2 gives a spot host two minutes' notice. This ends its calls in that time.
set -euo pipefail
# shellcheck source=/dev/null
source /opt/raydock/settings.sh

ask() {
  curl --fail --silent --max-time 2 --noproxy '*' "${@:2}" "http://169.254.169.254/latest/$1"
}

noticed() {
  local token
  token=$(ask api/token --request PUT --header 'X-aws-ec2-metadata-token-ttl-seconds: 60') &&
    ask meta-data/spot/instance-action --header "X-aws-ec2-metadata-token: $token"
}

until noticed; do sleep 5; done

# The group takes the host out of the load balancer at once, and starts another.
if ((BALANCED)); then
  aws autoscaling terminate-instance-in-auto-scaling-group --region "$REGION" \
    --instance-id "$INSTANCE" --no-should-decrement-desired-capacity &
fi
sleep "$RECLAIM_SECONDS"
systemctl stop raydock
wait
