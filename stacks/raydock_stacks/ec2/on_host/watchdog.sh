#!/bin/bash
# Behind a load balancer, has the group replace this host once health has failed for longer than a
# reload can take. A lone host would lose its address, so it only reports that it is healthy.
set -euo pipefail
# shellcheck source=/dev/null
source /opt/raydock/settings.sh

healthy() {
  curl --fail --silent --max-time 5 --output /dev/null "http://127.0.0.1:$PORT$HEALTH_PATH"
}

count() {
  bash /opt/raydock/container.sh count "$1" || true
}

interval=10
while ((!BALANCED)); do
  if healthy; then count Healthy && sleep 40; fi
  sleep $interval
done

# Until its first success, the host may still be fetching the image and the package.
left=$FIRST_HEALTH_TIMEOUT
while true; do
  if healthy; then
    left=$RELOAD_TIMEOUT
  elif ((left > 0)); then
    left=$((left - interval))
  elif aws autoscaling set-instance-health --region "$REGION" --instance-id "$INSTANCE" \
    --health-status Unhealthy --no-should-respect-grace-period; then
    count FailedHosts
    exit
  fi
  sleep $interval
done
