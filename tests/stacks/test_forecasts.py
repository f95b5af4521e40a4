"""`raydock cost` and `raydock preflight` do not synthesise, so this holds them to the templates."""

from raydock.aws.cost.usage import monthly_usage
from raydock.catalog import prices
from raydock.preflight.deployed import BOOTSTRAP_PARAMETER, BOOTSTRAP_VERSION


def test_preflight_asks_for_the_bootstrap_that_the_stacks_need(assembly):
    asked = {
        (given["bootstrapStackVersionSsmParameter"], given["requiresBootstrapStackVersion"])
        for artifact in assembly.manifest["artifacts"].values()
        if "requiresBootstrapStackVersion" in (given := artifact.get("properties", {}))
    }
    assert asked == {(BOOTSTRAP_PARAMETER, BOOTSTRAP_VERSION)}


def test_the_bill_has_the_balancers_gateways_and_disks_of_the_templates(assembly):
    hourly = {
        "ElasticLoadBalancingV2::LoadBalancer": prices.LOAD_BALANCER,
        "EC2::NatGateway": prices.NAT_GATEWAY,
    }
    billed = {section.name: section.usages for section in monthly_usage(assembly.environment)}
    for name in {"network", *billed}:
        stack, usages = assembly[name], billed.get(name, ())
        for kind, product in hourly.items():
            assert len([*stack.resources(kind)]) == sum(product in u.products for u in usages), name
        for _, template in stack.resources("EC2::LaunchTemplate"):
            [disk] = template["Properties"]["LaunchTemplateData"]["BlockDeviceMappings"]
            items = {usage.item for usage in usages if usage.item.startswith("disk")}
            speed = {f"disk's {each} MiB/s" for each in [disk["Ebs"].get("Throughput")] if each}
            assert items == {f"disk, {disk['Ebs']['VolumeSize']} GB"} | speed, name
