"""A quota's value in this account, and how much of it is in use."""

from datetime import UTC, datetime, timedelta
from typing import Any

from raydock.aws.cache import Cache
from raydock.preflight.inquiry import Inquiry, NoAnswerError
from raydock.preflight.quotas import names
from raydock.preflight.quotas.names import Quota

_ABSENT = "NoSuchResource"
# Reports of use arrive some minutes late. A quota that nothing uses may have none.
_RECENT = timedelta(minutes=15)


class Limits:
    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry = inquiry
        self._codes = Cache("quota-codes")
        self._listed: set[str] = set()

    def describe(self, quota: Quota) -> dict[str, Any]:
        """Service Quotas' description: the account's own value, or else AWS's default."""
        if code := quota.code or self._code(quota):
            which = {"ServiceCode": quota.service, "QuotaCode": code, "absent": _ABSENT}
            ask = self._inquiry.ask
            reply = ask("service-quotas", "get_service_quota", **which) or ask(
                "service-quotas", "get_aws_default_service_quota", **which
            )
            if reply and "Value" in reply["Quota"]:
                return {"QuotaCode": code, "QuotaName": quota.name, **reply["Quota"]}
        if quota == names.P5_SPOT:
            # Some accounts have one spot quota for all P types.
            return self.describe(names.instance_quota("p4d.24xlarge", spot=True))
        region = self._inquiry.environment.region
        raise NoAnswerError(f"{region} has no such quota", "AWS may not offer the type there.")

    def in_use(self, quota: Quota, described: dict[str, Any]) -> int:
        inquiry = self._inquiry
        if quota == names.VPCS:
            return len([*inquiry.pages("ec2", "describe_vpcs", "Vpcs")])
        if quota == names.ADDRESSES:
            return len(inquiry.ask("ec2", "describe_addresses")["Addresses"])
        if quota.service == "codebuild":
            # Builds end within minutes. What fails a deploy is a new account's quota of zero.
            return 0
        if not (metric := described.get("UsageMetric")):
            raise NoAnswerError(
                "AWS does not report its use", "Look in the Service Quotas console."
            )
        now = datetime.now(UTC)
        points = inquiry.ask(
            "cloudwatch",
            "get_metric_statistics",
            Namespace=metric["MetricNamespace"],
            MetricName=metric["MetricName"],
            Dimensions=[{"Name": k, "Value": v} for k, v in metric["MetricDimensions"].items()],
            StartTime=now - _RECENT,
            EndTime=now,
            Period=60,
            Statistics=["Maximum"],
        ).get("Datapoints")
        return round(max(points, key=lambda p: p["Timestamp"])["Maximum"]) if points else 0

    def _code(self, quota: Quota) -> Any:
        if quota.name not in self._codes.entries and quota.service not in self._listed:
            self._inquiry.progress(f"Finding the quota {quota.name}. This can take minutes, once.")
            seen = {}
            try:
                # The account's own list leaves out the quotas that still have their default.
                for each in self._inquiry.pages(
                    "service-quotas",
                    "list_aws_default_service_quotas",
                    "Quotas",
                    ServiceCode=quota.service,
                    PaginationConfig={"PageSize": 100},
                ):
                    if each["QuotaName"].endswith(names.ENDPOINT_USAGE):
                        seen[each["QuotaName"]] = each["QuotaCode"]
                self._listed.add(quota.service)
            except NoAnswerError:
                if quota.name not in seen:
                    raise
            finally:
                self._codes.update(seen)
        return self._codes.entries.get(quota.name)
