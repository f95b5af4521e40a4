#!/bin/bash
# Has the group replace this host once health has failed for longer than a reload can take.
set -euo pipefail
# shellcheck source=/dev/null
source /opt/raydock/settings.sh

interval=10
# Until its first success, the host may still be fetching the image and the package.
left=$FIRST_HEALTH_TIMEOUT
while true; do
  if curl --fail --silent --max-time 5 --output /dev/null "http://127.0.0.1:$PORT$HEALTH_PATH"; then
    left=$RELOAD_TIMEOUT
  elif ((left > 0)); then
    left=$((left - interval))
  elif aws autoscaling set-instance-health --region "$REGION" --instance-id "$INSTANCE" \
    --health-status Unhealthy --no-should-respect-grace-period; then
    exit
  fi
  sleep $interval
done
