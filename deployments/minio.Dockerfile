# The minio/minio image is no longer published, so this one installs conda-forge's build of the server.
# To use another image, set MINIO_IMAGE. That image needs `sh`, `mkdir` and `minio` on its PATH.
ARG MINIO_IMAGE=conda-forge-minio

FROM mambaorg/micromamba:2.6.1 AS conda-forge-minio
RUN micromamba install --yes --name base --channel conda-forge minio-server && micromamba clean --all --yes
# The entrypoint in compose.yaml replaces the one that activates the environment.
ENV PATH=/opt/conda/bin:$PATH
# MinIO's own image ran as root, so root owns the files in existing volumes.
USER root

FROM ${MINIO_IMAGE}
