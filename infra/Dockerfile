# One image for Ray's head and workers, MLflow and plain Jobs. Torch's wheels bring CUDA with them.
# From the repository's root: docker build -f infra/Dockerfile -t jegal:0.4.0 .
FROM python:3.11.13-slim-bookworm

# For the setting training.compile.
RUN apt-get update -qq && apt-get install -qqy --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*

# The dependencies first, so that a change to the code rebuilds only the last, small layer.
WORKDIR /src
COPY pyproject.toml constraints.txt ./
ARG PACKAGES=/usr/local/lib/python3.11/site-packages
# With `--build-arg UV_TORCH_BACKEND=cpu`, uv takes the build of torch that has no CUDA.
ARG UV_TORCH_BACKEND
# MediaPipe asks for the OpenCV build that needs libGL, whose twin is the headless build, and for
# JAX, which only its converter of language models uses. Nothing loads the files that are removed.
RUN --mount=type=cache,target=/root/.cache/uv \
    pip install --no-cache-dir uv==0.14.0 \
    && install="uv pip install --system --compile-bytecode --link-mode=copy -c constraints.txt" \
    && $install -r pyproject.toml --extra server --extra download \
    && uv pip uninstall --system opencv-contrib-python jax jaxlib \
    && $install --no-deps opencv-contrib-python-headless \
    && pip uninstall --yes uv \
    && cd $PACKAGES \
    && find matplotlib networkx pandas pyarrow scipy sklearn sympy -name tests -prune -exec rm -r {} + \
    && rm -rf ray/jars triton/backends/nvidia/lib/cupti/*.a \
        nvidia/cusolver/lib/libcusolverMg.* nvidia/cuda_nvrtc/lib/*.alt.*

# Without that file, a Ray head asks the cloud metadata addresses.
RUN useradd --uid 1000 --create-home jegal \
    && echo '{}' > /home/jegal/ray_bootstrap_config.yaml \
    && install -d -o jegal -g jegal /cache

COPY README.md LICENSE ./
COPY k8s k8s
COPY jegal jegal
RUN pip install --no-cache-dir --no-deps .

# As in jegal/privacy.py, which `ray start` never imports.
ENV HF_HUB_DISABLE_TELEMETRY=1 MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI= \
    ORT_DISABLE_TELEMETRY=1 PYANNOTE_METRICS_ENABLED=0 RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=
# The node's driver, and the cuBLAS and cuDNN that CTranslate2 looks for by name.
ARG NVIDIA=$PACKAGES/nvidia
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64:$NVIDIA/cublas/lib:$NVIDIA/cudnn/lib \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility PYTHONUNBUFFERED=1
# So that the root can be read-only.
ENV MPLCONFIGDIR=/tmp/matplotlib

USER 1000:1000
WORKDIR /home/jegal
CMD ["jegal", "--help"]
