"""What SageMaker keeps in the bucket: an async endpoint's queue, and captured calls."""

from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk.aws_sagemaker import CfnEndpointConfig

from raydock_stacks.workload.grants import allow, grant_read, s3_arn
from raydock_stacks.workload.request_folders import RequestFolders


class RequestData:
    """Each method gives one setting of the endpoint's config, and grants the role what it needs."""

    def __init__(self, bucket: s3.IBucket, name: str, role: iam.IRole, kms_key: str | None) -> None:
        self._bucket, self._folders = bucket.bucket_name, RequestFolders(name)
        self._role, self._kms_key = role, kms_key
        self.requests_uri = self._uri(self._folders.requests)

    def queue(self) -> CfnEndpointConfig.AsyncInferenceConfigProperty:
        folders = self._folders
        grant_read(self._role, [self._uri(folders.queued("input"))])
        allow(self._role, ["s3:ListBucket"], [s3_arn(self._bucket)])
        # The whole of each, since an update's old fleet may still write beside the new folder.
        self._grant_write(folders.queued("output"), folders.queued("failure"))
        return CfnEndpointConfig.AsyncInferenceConfigProperty(
            output_config=CfnEndpointConfig.AsyncInferenceOutputConfigProperty(
                s3_output_path=self._uri(folders.answers),
                s3_failure_path=self._uri(folders.failures),
                kms_key_id=self._kms_key,
            )
        )

    def capture(self, percent: int) -> CfnEndpointConfig.DataCaptureConfigProperty:
        self._grant_write(self._folders.captured)
        return CfnEndpointConfig.DataCaptureConfigProperty(
            enable_capture=True,
            initial_sampling_percentage=percent,
            # SageMaker adds /<endpoint>/<variant>/<date>.
            destination_s3_uri=self._uri(self._folders.captured.rstrip("/")),
            capture_options=[
                CfnEndpointConfig.CaptureOptionProperty(capture_mode=mode)
                for mode in ("Input", "Output")
            ],
            # A body of any other type is saved in base64.
            capture_content_type_header=CfnEndpointConfig.CaptureContentTypeHeaderProperty(
                json_content_types=["application/json"], csv_content_types=["text/csv"]
            ),
            kms_key_id=self._kms_key,
        )

    def _uri(self, folder: str) -> str:
        return f"s3://{self._bucket}/{folder}"

    def _grant_write(self, *folders: str) -> None:
        arns = [s3_arn(f"{self._bucket}/{folder}*") for folder in folders]
        allow(self._role, ["s3:PutObject", "s3:AbortMultipartUpload"], arns)
