"""Reads Serve's description of itself (`ServeInstanceDetails`, as a dict)."""

from collections.abc import Mapping
from typing import Any

from raydock_runtime.serving.health import Application, Deployment, Replica

Details = Mapping[str, Any]

_STOCK_ROUTER = "PowerOfTwoChoicesRequestRouter"
_GAVE_UP = ("REPLICA_STARTUP_FAILED", "DEPLOYMENT_ACTOR_FAILED")


def custom_router(details: Details, name: str) -> str | None:
    """The request router on an application's ingress, if it is one that only Serve can run."""
    for group in _target_groups(details, name):
        ingress = details["applications"][name]["deployments"].get(
            group.get("ingress_deployment_name")
        )
        if ingress:
            router = ingress["deployment_config"]["request_router_config"]["request_router_class"]
            return None if router.endswith(_STOCK_ROUTER) else str(router)
    return None


def read_application(details: Details, name: str) -> Application:
    application = details["applications"][name]
    groups = [] if custom_router(details, name) else _target_groups(details, name)
    ports = {target["name"]: target["port"] for group in groups for target in group["targets"]}
    failed = application["status"] == "DEPLOY_FAILED"
    return Application(
        name=name,
        loaded=application["status"] == "RUNNING",
        deployments=tuple(_deployment(d, ports) for d in application["deployments"].values()),
        failure=application["message"].strip() if failed else None,
    )


def _target_groups(details: Details, name: str) -> list[Details]:
    return [
        group
        for group in details["target_groups"]
        if group.get("app_name") == name and group["protocol"] == "HTTP"
    ]


def _deployment(deployment: Details, ports: Mapping[str, int]) -> Deployment:
    scaling = deployment["deployment_config"].get("autoscaling_config") or {}
    gave_up = deployment["status_trigger"] in _GAVE_UP or deployment["status"] == "DEPLOY_FAILED"
    return Deployment(
        name=deployment["name"],
        running=tuple(
            Replica(replica["pid"], ports.get(replica["actor_name"]))
            for replica in deployment["replicas"]
            if replica["state"] in ("RUNNING", "UPDATING", "RECOVERING") and replica.get("pid")
        ),
        scales_to_zero=scaling.get("min_replicas") == 0 or deployment["target_num_replicas"] == 0,
        failure=deployment["message"].strip() if gave_up else None,
    )
