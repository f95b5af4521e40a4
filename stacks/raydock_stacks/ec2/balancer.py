"""The internal load balancer of a service with several hosts, and the scaling that it drives."""

from aws_cdk import Duration
from aws_cdk import aws_autoscaling as autoscaling
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_elasticloadbalancingv2 as elb
from constructs import Construct

from raydock.environment import Ec2Service
from raydock_runtime import contract
from raydock_stacks.findings import accept

# Under the runtime's keep-alive: a host that closed an idle connection first would cause 502s.
IDLE_TIMEOUT = Duration.seconds(60)


class Balancer(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        service: Ec2Service,
        group: autoscaling.AutoScalingGroup,
        vpc: ec2.IVpc,
        subnets: ec2.SubnetSelection | None,
    ) -> None:
        super().__init__(scope, id)
        balancer = elb.ApplicationLoadBalancer(
            self,
            "Balancer",
            vpc=vpc,
            vpc_subnets=subnets,
            internet_facing=False,
            idle_timeout=IDLE_TIMEOUT,
        )
        accept(balancer, "ELB2", "RAYDOCK_ACCESS_LOG logs requests, with no bucket left behind.")
        plain = elb.ApplicationProtocol.HTTP
        listener = balancer.add_listener(
            "Listener", port=contract.EC2_PORT, protocol=plain, open=False
        )
        self.targets = listener.add_targets(
            "Hosts",
            targets=[group],
            port=contract.EC2_PORT,
            protocol=plain,
            load_balancing_algorithm_type=(
                elb.TargetGroupLoadBalancingAlgorithmType.LEAST_OUTSTANDING_REQUESTS
            ),
            deregistration_delay=IDLE_TIMEOUT,
            health_check=elb.HealthCheck(
                path=contract.EC2_HEALTH_PATH,
                interval=Duration.seconds(10),
                healthy_threshold_count=2,
                unhealthy_threshold_count=3,
            ),
        )
        if service.instances.scales:
            group.scale_on_request_count(
                "Scaling", target_requests_per_minute=service.target_requests_per_minute
            )
        self.connections = balancer.connections
        self.url = f"http://{balancer.load_balancer_dns_name}:{contract.EC2_PORT}"
