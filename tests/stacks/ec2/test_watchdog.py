"""A host behind a load balancer is replaced when it stays unhealthy, and not while it reloads."""

import re

import pytest

from tests.stacks.ec2.host import Host, alarms, counted, linux_only, values, watched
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


def watch(host, healthy_at, status=0):
    """Runs the unit until it has the host replaced. Returns the seconds that it had slept."""
    for name in ("healthy", "checks", "calls"):
        (host.root / name).unlink()
    for check in healthy_at:
        (host.root / f"healthy-at-check-{check}").touch()
    unit = (host.opt / "raydock-watchdog.service").read_text()
    assert host.run(*re.search("ExecStart=(.*)", unit)[1].split()) == status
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


def test_a_lone_host_keeps_its_address_and_an_alarm_misses_its_heartbeat(tmp_path, assembly):
    host = Host(tmp_path, assembly)
    assert host.boot() == 0
    # The loop has no end of its own.
    (host.root / "last-check").write_text("6")
    assert watch(host, healthy_at=[2, 3], status=1) <= 6 * 10 + 2 * 40
    alarm = alarms(assembly["host"])["Down"]
    assert counted(host) == [watched(alarm)] * 2
    assert (alarm["ComparisonOperator"], alarm["Threshold"]) == ("LessThanThreshold", 1)
    assert alarm["TreatMissingData"] == "breaching"
    assert host.calls(REPLACE) == []
    assert "autoscaling:SetInstanceHealth" not in permissions(assembly["host"])


@pytest.mark.parametrize(("name", "metric"), [("host", "Healthy"), ("fleet", "HealthyHostCount")])
def test_the_alarm_for_no_healthy_host_waits_for_the_first_one(assembly, name, metric):
    stack = assembly[name]
    [(group_id, _)] = stack.resources("AutoScaling::AutoScalingGroup")
    [down] = (alarm for id, alarm in stack.resources("CloudWatch::Alarm") if "Down" in id)
    assert group_id in down["DependsOn"]
    assert (down["Properties"]["MetricName"], len(down["Properties"]["AlarmActions"])) == (
        metric,
        1,
    )


@pytest.mark.parametrize("fails", ["as it boots", "later"])
def test_each_failed_host_is_counted_and_the_second_raises_an_alarm(host, assembly, fails):
    if fails == "later":
        watch(host, healthy_at=[1])
    else:
        host.refuse("docker pull")
        host.boot()
    alarm = alarms(assembly["fleet"])["Relaunches"]
    assert counted(host) == [watched(alarm)]
    assert alarm["DatapointsToAlarm"] == 2
    assert alarm["EvaluationPeriods"] * alarm["Period"] > 2 * 10 * FIRST_CHECKS


def test_hosts_that_never_launch_raise_an_alarm_from_metrics_that_the_group_publishes(assembly):
    stack = assembly["host"]
    [published] = stack.properties("AutoScaling::AutoScalingGroup")["MetricsCollection"]
    _, *used = alarms(stack)["Missing"]["Metrics"]
    assert [each["MetricStat"]["Metric"]["MetricName"] for each in used] == published["Metrics"]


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
    alarm = alarms(assembly["fleet"])["Unhealthy"]
    assert alarm["MetricName"] == "UnHealthyHostCount"
    assert {each["Name"] for each in alarm["Dimensions"]} == {"LoadBalancer", "TargetGroup"}
    assert alarm["DatapointsToAlarm"] == alarm["EvaluationPeriods"]
    assert alarm["EvaluationPeriods"] * alarm["Period"] > 10 * FIRST_CHECKS
    assert alarm["AlarmActions"]
