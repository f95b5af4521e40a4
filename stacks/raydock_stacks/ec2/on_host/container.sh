#!/bin/bash
# What raydock.service runs, at every boot and after every crash.
set -euo pipefail
# shellcheck source=/dev/null
source /opt/raydock/settings.sh

run() {
  # A group may have several types. Ray's object store asks for 30% of the memory.
  local memory_kib
  read -r _ memory_kib _ </proc/meminfo
  local options=(
    --rm --name raydock --publish "$PORT:$PORT" --shm-size $((memory_kib * 1024 / 3))
    --volume "/opt/raydock/model:$MODEL_DIR:ro"
    --log-driver awslogs --log-opt mode=non-blocking --log-opt "awslogs-region=$REGION"
    --log-opt "awslogs-group=$LOG_GROUP" --log-opt "awslogs-stream=$INSTANCE/container"
  )
  if [[ -v WEIGHTS ]]; then
    bash /opt/raydock/weights.sh
    options+=(--volume "/opt/raydock/local/weights:$WEIGHTS_DIR:ro")
    options+=(--volume /opt/raydock/local/cache:/cache --env XDG_CACHE_HOME=/cache)
  fi
  local variable device
  for variable in "${VARIABLES[@]}"; do
    options+=(--env "$variable")
  done
  if ((USE_GPUS)); then
    # systemd takes away, at a daemon reload, each device that the container was not given by name.
    nvidia-smi --list-gpus
    nvidia-modprobe --unified-memory --create-nvidia-device-file=0 || true
    options+=(--gpus all)
    for device in /dev/nvidia*; do
      if [[ -c $device ]]; then options+=(--device "$device"); fi
    done
  fi
  docker rm --force raydock &>/dev/null || true
  exec docker run "${options[@]}" "$IMAGE" "${ARGUMENTS[@]}"
}

stop() {
  docker stop --time 30 raydock || true
}

count() {
  aws cloudwatch put-metric-data --region "$REGION" --namespace Raydock --metric-name "$1" \
    --dimensions "Service=$SERVICE" --value 1
}

report() {
  [[ $SERVICE_RESULT == success ]] || count Crashes
}

"$@"
