# The four serving images. DEVICE picks cpu or cuda, and the target picks default or sagemaker.
# From package/ in the context, BASICS=system adds a package's system packages, and CONTENTS=baked
# its requirements on top. With no requirements, CONTENTS is the same as BASICS.
ARG DEVICE=cpu
ARG BASICS=shared
ARG CONTENTS=shared
ARG INSTALLER_BASE=docker.io/mambaorg/micromamba:2.9.0
ARG CPU_BASE=docker.io/library/amazonlinux:2023
ARG CUDA_BASE=docker.io/nvidia/cuda:12.9.1-base-amzn2023

FROM ${INSTALLER_BASE} AS installer

FROM ${CPU_BASE} AS cpu

FROM ${CUDA_BASE} AS cuda
# video mounts the driver's NVDEC and NVENC libraries.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,video

FROM ${DEVICE} AS shared
ARG DEVICE
ENV PATH=/opt/conda/bin:${PATH} LANG=C.UTF-8 PYTHONUNBUFFERED=1
COPY install.sh ${DEVICE}/conda.txt /opt/raydock/
RUN --mount=type=bind,from=installer,source=/bin/micromamba,target=/usr/local/bin/micromamba \
    --mount=type=secret,id=ca_bundle \
    bash /opt/raydock/install.sh conda
COPY ${DEVICE}/wheels.txt /opt/raydock/
RUN --mount=type=secret,id=ca_bundle bash /opt/raydock/install.sh wheels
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
ARG DEVICE
ARG VERSION
LABEL org.opencontainers.image.title="raydock-serve-ml-${DEVICE}" \
      org.opencontainers.image.version="${VERSION}"
EXPOSE 8000 8080
# The start period is the longest that SageMaker lets a model load. A first success ends it.
HEALTHCHECK --interval=30s --timeout=10s --start-period=1h --retries=3 \
    CMD ["python", "-m", "raydock_runtime.healthcheck"]
ENTRYPOINT ["python", "-m", "raydock_runtime"]
CMD []

FROM default AS sagemaker
LABEL com.amazonaws.sagemaker.capabilities.accept-bind-to-port="true" \
      com.amazonaws.sagemaker.capabilities.multi-models="false"
CMD ["serve"]
