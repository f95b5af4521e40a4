# The images that hold vLLM. The target picks batch, or default or sagemaker for a service.
# From package/ in the context, BASICS=system adds a package's system packages, and CONTENTS=baked
# its requirements on top. With no requirements, CONTENTS is the same as BASICS.
ARG BASICS=shared
ARG CONTENTS=shared
ARG INSTALLER_BASE=docker.io/mambaorg/micromamba:2.9.0
# The devel image, because Triton and FlashInfer compile kernels with gcc and nvcc as a model loads.
ARG LLM_BASE=docker.io/nvidia/cuda:13.0.2-devel-ubuntu24.04

FROM ${INSTALLER_BASE} AS installer

FROM ${LLM_BASE} AS shared
# The wheels bring an nvcc that is newer than their CUDA headers. The base's agrees with them.
ENV PATH=/opt/conda/bin:${PATH} LANG=C.UTF-8 PYTHONUNBUFFERED=1 CUDA_HOME=/usr/local/cuda \
    VLLM_NO_USAGE_STATS=1 RAY_USAGE_STATS_ENABLED=0
COPY install.sh wheels.txt /opt/raydock/
RUN --mount=type=bind,from=installer,source=/bin/micromamba,target=/usr/local/bin/micromamba \
    --mount=type=secret,id=ca_bundle \
    bash /opt/raydock/install.sh wheels
# Under --user, a uid with no account has / for its home, and model downloads need a cache.
RUN mkdir -p /opt/ml/model && mkdir -m 1777 /.cache

COPY raydock_runtime /opt/conda/lib/python3.13/site-packages/raydock_runtime
RUN python -m compileall -q /opt/conda/lib/python3.13/site-packages/raydock_runtime

FROM shared AS system
ENV PATH=/opt/system/programs:${PATH}
COPY package/code/packages.txt /opt/raydock/packages.txt
RUN --mount=type=bind,from=installer,source=/bin/micromamba,target=/usr/local/bin/micromamba \
    --mount=type=secret,id=ca_bundle \
    python -m raydock_runtime.requirements.system /opt/raydock/packages.txt

FROM ${BASICS} AS baked
COPY package /opt/raydock/package
RUN --mount=type=secret,id=ca_bundle bash /opt/raydock/install.sh requirements

FROM ${CONTENTS} AS default
ARG VERSION
LABEL org.opencontainers.image.title="raydock-serve-llm" \
      org.opencontainers.image.version="${VERSION}"
EXPOSE 8000 8080
HEALTHCHECK --interval=30s --timeout=10s --start-period=1h --retries=3 \
    CMD ["python", "-m", "raydock_runtime.healthcheck"]
ENTRYPOINT ["python", "-m", "raydock_runtime"]
CMD []

FROM default AS sagemaker
LABEL com.amazonaws.sagemaker.capabilities.accept-bind-to-port="true" \
      com.amazonaws.sagemaker.capabilities.multi-models="false"
CMD ["serve"]

FROM ${BASICS} AS batch
ARG VERSION
LABEL org.opencontainers.image.title="raydock-llm" org.opencontainers.image.version="${VERSION}"
ENTRYPOINT ["python", "-P", "-m", "raydock_runtime.batch", "/opt/ml/model"]
CMD ["--help"]
