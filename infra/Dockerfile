# One image for Ray's head and workers, MLflow and plain Jobs. Torch's wheels bring CUDA with them.
# From the repository's root: docker build -f infra/Dockerfile -t jegal:0.3.0 .
FROM python:3.11.13-slim-bookworm

ENV UV_SYSTEM_PYTHON=1 UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy
RUN pip install --no-cache-dir uv==0.14.0

# The dependencies first, so that a change to the code rebuilds only the last, small layer.
WORKDIR /src
COPY pyproject.toml constraints.txt ./
# MediaPipe asks for the OpenCV build that needs libGL. The headless build is its twin.
RUN --mount=type=cache,target=/root/.cache/uv \
    uv pip install -c constraints.txt -r pyproject.toml --extra server --extra download \
    && uv pip uninstall opencv-contrib-python \
    && uv pip install -c constraints.txt --no-deps opencv-contrib-python-headless

# Without that file, a Ray head asks the cloud metadata addresses.
RUN useradd --uid 1000 --create-home jegal \
    && echo '{}' > /home/jegal/ray_bootstrap_config.yaml \
    && install -d -o jegal -g jegal /cache

COPY README.md LICENSE ./
COPY k8s k8s
COPY jegal jegal
RUN --mount=type=cache,target=/root/.cache/uv uv pip install --no-deps .

# As in jegal/privacy.py, which `ray start` never imports.
ENV HF_HUB_DISABLE_TELEMETRY=1 MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= \
    ORT_DISABLE_TELEMETRY=1 PYANNOTE_METRICS_ENABLED=0 RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=
# The node's driver, and the cuBLAS and cuDNN that CTranslate2 looks for by name.
ARG NVIDIA=/usr/local/lib/python3.11/site-packages/nvidia
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64:$NVIDIA/cublas/lib:$NVIDIA/cudnn/lib \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility PYTHONUNBUFFERED=1

USER 1000:1000
WORKDIR /home/jegal
CMD ["jegal", "--help"]
