"""A host behind a load balancer is replaced when it stays unhealthy, and not while it reloads."""

import re

import pytest

from tests.stacks.ec2.host import Host, linux_only, values
from tests.stacks.synthesis import permissions

pytestmark = linux_only

# Ten seconds apart: the default startup_timeout, and 20 minutes more for a start or 5 for a reload.
FIRST_CHECKS, RELOAD_CHECKS = 210, 120
REPLACE = "aws autoscaling set-instance-health"


@pytest.fixture
def host(tmp_path, assembly):
    host = Host(tmp_path, assembly, "fleet")
    assert host.boot() == 0
    return host


def watch(host, healthy_at):
    """Runs the unit until it has the host replaced. Returns the seconds that it had slept."""
    for name in ("healthy", "checks", "calls"):
        (host.root / name).unlink()
    for check in healthy_at:
        (host.root / f"healthy-at-check-{check}").touch()
    unit = (host.opt / "raydock-watchdog.service").read_text()
    assert host.run(*re.search("ExecStart=(.*)", unit)[1].split()) == 0
    return sum(int(seconds) for _, seconds in host.calls("sleep"))


def test_it_starts_before_any_step_that_could_hang_and_again_at_each_boot(host):
    unit = host.opt / "raydock-watchdog.service"
    _, first_step, *_ = host.calls()
    assert first_step == ["systemctl", "enable", "--now", str(unit)]
    assert "WantedBy=multi-user.target" in unit.read_text()


def test_a_host_that_stays_unhealthy_has_itself_replaced(host):
    assert watch(host, healthy_at=[1]) == 10 + 900 + 300
    [call] = host.calls(REPLACE)
    assert values(call, "--instance-id") + values(call, "--region") == ["i-0123456789", "us-west-2"]
    assert values(call, "--health-status") == ["Unhealthy"]
    assert {call[-1] for call in host.calls("curl")} == {"http://127.0.0.1:8000/-/healthz"}


def test_each_reload_gets_the_whole_time_again(host):
    reloaded = 1 + RELOAD_CHECKS + 1
    assert watch(host, healthy_at=[1, reloaded]) == 10 * (reloaded + RELOAD_CHECKS)


def test_a_host_that_is_never_healthy_first_gets_time_to_fetch_its_image(host):
    assert watch(host, healthy_at=[]) == 10 * FIRST_CHECKS


def test_a_refused_request_is_repeated_unless_the_host_has_recovered(host):
    host.refuse(REPLACE, times=2)
    recovered = 1 + RELOAD_CHECKS + 2 + 1
    assert watch(host, healthy_at=[1, recovered]) == 10 * (recovered + RELOAD_CHECKS)
    assert len(host.calls(REPLACE)) == 3


def test_a_lone_host_keeps_its_address_and_gets_no_watchdog(tmp_path, assembly):
    host = Host(tmp_path, assembly)
    assert host.boot() == 0
    assert "watchdog" not in str(host.calls("systemctl")).replace(str(tmp_path), "")
    assert "autoscaling:SetInstanceHealth" not in permissions(assembly["host"])


def test_the_balancer_routes_round_a_reloading_host_and_the_group_keeps_it(assembly):
    stack = assembly["fleet"]
    targets = stack.properties("ElasticLoadBalancingV2::TargetGroup")
    assert targets["HealthCheckIntervalSeconds"] * targets["UnhealthyThresholdCount"] <= 30
    assert stack.properties("AutoScaling::AutoScalingGroup")["HealthCheckType"] == "EC2"


def test_a_host_may_mark_only_hosts_of_its_own_group(assembly):
    stack = assembly["fleet"]
    [(group_id, _)] = stack.resources("AutoScaling::AutoScalingGroup")
    statements = stack.properties("IAM::Policy")["PolicyDocument"]["Statement"]
    [grant] = (each for each in statements if "autoscaling:" in str(each["Action"]))
    assert grant["Action"] == "autoscaling:SetInstanceHealth"
    assert grant["Condition"]["StringEquals"] == {
        "autoscaling:ResourceTag/aws:cloudformation:stack-id": {"Ref": "AWS::StackId"},
        "autoscaling:ResourceTag/aws:cloudformation:logical-id": group_id,
    }


def test_an_alarm_tells_of_a_host_that_outlasts_the_watchdog(assembly):
    alarms = (alarm["Properties"] for _, alarm in assembly["fleet"].resources("CloudWatch::Alarm"))
    [alarm] = (alarm for alarm in alarms if alarm["MetricName"] == "UnHealthyHostCount")
    assert {each["Name"] for each in alarm["Dimensions"]} == {"LoadBalancer", "TargetGroup"}
    assert alarm["DatapointsToAlarm"] == alarm["EvaluationPeriods"]
    assert alarm["EvaluationPeriods"] * alarm["Period"] > 10 * FIRST_CHECKS
    assert alarm["AlarmActions"]
