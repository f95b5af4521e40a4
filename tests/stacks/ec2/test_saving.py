import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from raydock.checks.platform import SPOT_SCRIPT_BYTES
from raydock.environment import Ec2Service
from raydock.local.rehearsal.assembly import text
from raydock_stacks.ec2.capacity import group_maximum, kept_in_service
from tests.entries import hosts
from tests.stacks.ec2.host import Host, alarms, linux_only, user_data, values
from tests.stacks.synthesis import permissions


def group(stack):
    [(id, resource)] = stack.resources("AutoScaling::AutoScalingGroup")
    return id, resource["Properties"], resource["UpdatePolicy"]


def test_spot_is_asked_for_in_full_by_named_types_with_rebalancing(assembly):
    _, properties, _ = group(assembly["thrifty"])
    policy = properties["MixedInstancesPolicy"]
    assert policy["InstancesDistribution"] == {
        "OnDemandBaseCapacity": 0,
        "OnDemandPercentageAboveBaseCapacity": 0,
        "SpotAllocationStrategy": "price-capacity-optimized",
    }
    types = [{"InstanceType": "g6e.xlarge"}, {"InstanceType": "g5.12xlarge"}]
    assert policy["LaunchTemplate"]["Overrides"] == types
    assert "LaunchTemplate" not in properties
    assert properties["CapacityRebalance"] is True
    assert properties["InstanceMaintenancePolicy"]["MinHealthyPercentage"] == 100
    assert assembly.service("thrifty").instance_type == "g6e.xlarge"


def test_a_mixed_group_has_what_cdk_nag_cannot_see_in_it(assembly):
    host = assembly["thrifty"].properties("EC2::LaunchTemplate")["LaunchTemplateData"]
    assert host["MetadataOptions"]["HttpTokens"] == "required"
    assert [disk["Ebs"]["Encrypted"] for disk in host["BlockDeviceMappings"]] == [True]


def test_fallback_types_alone_are_on_demand_and_in_order(assembly):
    _, properties, _ = group(assembly["spare"])
    market = properties["MixedInstancesPolicy"]["InstancesDistribution"]
    assert market == {"OnDemandAllocationStrategy": "prioritized"}
    assert "CapacityRebalance" not in properties
    assert "reclaim.sh" not in user_data(assembly["spare"])


def test_hosts_may_start_in_each_zone_that_offers_one_of_the_types(assembly):
    zones = assembly.environment.network_zones
    offered = {*zones("g6e.xlarge"), *zones("g5.12xlarge")}
    assert len(group(assembly["thrifty"])[1]["VPCZoneIdentifier"]) == len(offered)


def test_a_schedule_is_in_five_fields_and_a_deploy_keeps_its_sizes(assembly):
    stack = assembly["thrifty"]
    keys = ("Recurrence", "TimeZone", "MinSize", "DesiredCapacity", "MaxSize")
    actions = [each["Properties"] for _, each in stack.resources("AutoScaling::ScheduledAction")]
    assert [tuple(action[key] for key in keys) for action in actions] == [
        ("0 8 * * 1-5", "Europe/Paris", 2, 2, 3),
        ("0 20 * * *", "Europe/Paris", 0, 0, 3),
    ]
    id, _, update = group(stack)
    assert update["AutoScalingScheduledAction"] == {"IgnoreUnmodifiedGroupSizeProperties": True}
    assert update["AutoScalingRollingUpdate"]["MinInstancesInService"] == 2
    assert id != group(assembly["fleet"])[0], "removing the schedule would strand the size"


@pytest.mark.parametrize("usual", [1, 3, {"min": 2, "max": 4}])
@pytest.mark.parametrize("other", [0, 1, 5, {"min": 1, "max": 2}])
def test_an_update_has_room_at_any_hour_and_scaling_never_passes_max(usual, other):
    schedule = [{"cron": "0 20 * * *", "instances": other}]
    service = Ec2Service(**hosts(instances=usual, schedule=schedule))
    for size in service.sizes:
        assert 0 <= kept_in_service(service) < group_maximum(service, size)
        if service.scales and size.max:
            assert group_maximum(service, size) == size.max


def test_nobody_is_told_that_hosts_are_down_while_they_are_off_or_starting(assembly):
    stack = assembly["thrifty"]
    plain = alarms(stack)
    silent = {name for name, alarm in plain.items() if "AlarmActions" not in alarm}
    assert silent == {"Down", "Unserved", "Off"}
    composites = [each["Properties"] for _, each in stack.resources("CloudWatch::CompositeAlarm")]
    named = r'ALARM\("\$\{ServiceMonitoring(%s)\w{8}\}"\)'
    rule = " AND NOT ".join((named % r"\w+", named % "Off"))
    gated = {re.fullmatch(rule, text(c["AlarmRule"]))[1] for c in composites if c["AlarmActions"]}
    assert gated == {"Down", "Unserved"}
    off = plain["Off"]
    assert (off["MetricName"], off["DatapointsToAlarm"]) == ("GroupDesiredCapacity", 1)
    assert off["EvaluationPeriods"] * 60 > assembly.service("thrifty").health_deadline
    assert not list(assembly["fleet"].resources("CloudWatch::CompositeAlarm"))


@linux_only
def test_a_host_learns_its_memory_and_gpus_at_boot(tmp_path, assembly):
    host = Host(tmp_path, assembly, "thrifty")
    assert host.boot() == 0
    [run] = host.calls("docker run")
    assert values(run, "--shm-size") == [str(psutil.virtual_memory().total // 3)]
    assert values(run, "--gpus") == ["all"]


@linux_only
def test_the_script_passes_shellcheck_and_fits_in_what_the_checks_allow_for(tmp_path, assembly):
    host = Host(tmp_path, assembly, "thrifty")
    host.boot()
    shellcheck = Path(sys.executable).with_name("shellcheck")
    assert subprocess.run([shellcheck, host.opt / "reclaim.sh"], capture_output=True).stdout == b""
    script = user_data(assembly["thrifty"])
    added = re.findall(r"cat >\S*reclaim.*?\nEND\n|RECLAIM_SECONDS=\S+\n", script, re.S)
    assert len(added) == 3
    assert len("".join(added)) < SPOT_SCRIPT_BYTES


@linux_only
def test_a_reclaimed_host_leaves_the_balancer_and_stops_within_its_two_minutes(tmp_path, assembly):
    stack, host = assembly["thrifty"], Host(tmp_path, assembly, "thrifty")
    host.boot()
    assert host.calls(f"systemctl enable --now {host.opt}/raydock-reclaim.service")
    (tmp_path / "calls").unlink()
    host.refuse("curl", times=3)
    assert host.run("bash", host.opt / "reclaim.sh") == 0

    *polls, waited = (int(call[1]) for call in host.calls("sleep"))
    assert len(polls) == 3
    assert host.calls("curl")[-1][-1].endswith("/spot/instance-action")
    [leave] = host.calls("aws autoscaling terminate-instance-in-auto-scaling-group")
    assert leave[-2:] == ["i-0123456789", "--no-should-decrement-desired-capacity"]
    assert "autoscaling:TerminateInstanceInAutoScalingGroup" in permissions(stack)
    assert host.calls("systemctl") == [["systemctl", "stop", "raydock"]]

    attributes = stack.properties("ElasticLoadBalancingV2::TargetGroup")["TargetGroupAttributes"]
    [draining] = (int(each["Value"]) for each in attributes if "deregistration" in each["Key"])
    host.run(host.opt / "container.sh", "stop")
    [stopping] = values(host.calls("docker stop")[0], "--time")
    assert draining < waited
    assert polls[0] + waited + int(stopping) < 120
