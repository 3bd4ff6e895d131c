# From the repository's root: docker build -f deployments/Dockerfile -t camu .
# PyTorch's wheel includes the CUDA libraries, so the host needs only NVIDIA's driver and container toolkit.
FROM python:3.14-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tesseract-ocr-ara tesseract-ocr-hin tesseract-ocr-kor tesseract-ocr-rus \
    && rm -rf /var/lib/apt/lists
COPY . /source
RUN pip install --no-cache-dir /source && rm -rf /source
RUN useradd --create-home camu \
    && install -d -o camu -m 700 /data /weights /prefect
USER camu
WORKDIR /data
# Importing CAMU disables telemetry, but the Prefect server does not import it.
ENV CAMU_HOME=/data HF_HOME=/weights PREFECT_HOME=/prefect DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false
# By default the server copies its UI into its own package, which this user cannot write.
ENV PREFECT_SERVER_UI_STATIC_DIRECTORY=/prefect/ui
CMD ["camu", "--help"]
