# The image of batch jobs: Ray Data and vLLM.
ARG INSTALLER_BASE=docker.io/mambaorg/micromamba:2.9.0
# The devel image, because Triton and FlashInfer compile kernels with gcc and nvcc as a model loads.
ARG LLM_BASE=docker.io/nvidia/cuda:13.0.2-devel-ubuntu24.04

FROM ${INSTALLER_BASE} AS installer

FROM ${LLM_BASE}
ENV PATH=/opt/conda/bin:${PATH} LANG=C.UTF-8 PYTHONUNBUFFERED=1 \
    VLLM_NO_USAGE_STATS=1 RAY_USAGE_STATS_ENABLED=0
COPY install.sh wheels.txt /opt/raydock/
RUN --mount=type=bind,from=installer,source=/bin/micromamba,target=/usr/local/bin/micromamba \
    --mount=type=secret,id=ca_bundle \
    bash /opt/raydock/install.sh

COPY raydock_runtime /opt/conda/lib/python3.13/site-packages/raydock_runtime
RUN python -m compileall -q /opt/conda/lib/python3.13/site-packages/raydock_runtime

ARG VERSION
LABEL org.opencontainers.image.title="raydock-llm" org.opencontainers.image.version="${VERSION}"
ENTRYPOINT ["python", "-P", "-m", "raydock_runtime.batch", "/opt/ml/model"]
CMD ["--help"]
